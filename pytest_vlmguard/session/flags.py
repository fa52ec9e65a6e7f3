"""The --vlm flags, checked."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pytest

from pytest_vlmguard.core import Scope, UsageError
from pytest_vlmguard.core.record import MOST_SAMPLES


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)  # A spec may hold a key.
class Flags:
    target: str
    judge: str
    suite: Path | None
    baseline: Path | None
    out: Path | None
    concurrency: int | None
    samples: int | None
    scope: Scope
    save_baseline: bool
    resume: bool
    preflight: bool

    @classmethod
    def read(cls, config: pytest.Config) -> Self:
        def text(name: str) -> str:
            value = config.getoption(f"--vlm-{name}")
            if isinstance(value, str) and not value.strip():
                raise UsageError(
                    f"--vlm-{name}= is empty, as it is after an unset variable. "
                    "Give it a value or leave it out."
                )
            return value if isinstance(value, str) else ""

        def path(name: str) -> Path | None:
            # The shell leaves ~ alone after an equals sign.
            return Path(text(name)).expanduser() if text(name) else None

        def switch(name: str) -> bool:
            return bool(config.getoption(f"--vlm-{name}"))

        samples = _samples(text("samples"))
        scope = Scope(
            partial=switch("partial") or switch("quick"),
            quick=switch("quick"),
            shard=_shard(text("shard")),
            samples=samples or 1,
        )
        if scope.quick and scope.samples > 1:
            raise UsageError("--vlm-quick skips cases, so it cannot take --vlm-samples. Drop one.")
        if switch("save-baseline") and (scope.quick or scope.shard):
            raise UsageError(
                "A baseline needs every case, which --vlm-quick and --vlm-shard do not run. Leave "
                "them out, or run the shards with --vlm-samples=5, `vlmguard merge` them, and "
                "`vlmguard accept` that."
            )
        if sum(str(word).startswith("--vlm-suite") for word in config.invocation_params.args) > 1:
            raise UsageError("A run takes one --vlm-suite. Run pytest once for each suite.")
        return cls(
            target=text("target"),
            judge=text("judge"),
            suite=path("suite"),
            baseline=path("baseline"),
            out=path("out"),
            concurrency=_concurrency(text("concurrency")),
            samples=samples,
            scope=scope,
            save_baseline=switch("save-baseline"),
            resume=switch("resume"),
            preflight=not switch("no-preflight"),
        )


def _concurrency(text: str) -> int | None:
    if text and not (text.isdecimal() and int(text) > 0):
        raise UsageError(f"--vlm-concurrency={text} is not a count. Write 1 or more, such as 16.")
    return int(text) if text else None


def _samples(text: str) -> int | None:
    if text and not (text.isdecimal() and 1 <= int(text) <= MOST_SAMPLES):
        raise UsageError(
            f"--vlm-samples={text} is not a count from 1 to {MOST_SAMPLES}. Write, say, 5."
        )
    return int(text) if text else None


def _shard(text: str) -> tuple[int, int] | None:
    if not text:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--vlm-shard={text} is not I/N with I from 1 to N. Write, say, 1/4.")
    return int(match[1]), int(match[2])
