"""The suite's models: variables and folders in their specs, and flags that replace a spec."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.defenses import DefenseSettings, GuardSettings
from pytest_vlmguard.judges import JudgeSettings
from pytest_vlmguard.judges.settings import BUILT_IN_JUDGES
from pytest_vlmguard.models import ModelSettings, Spec
from pytest_vlmguard.suite.settings import TomlTable, resolve

Settings = TypeVar("Settings", bound=ModelSettings)

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CREDENTIALS = ("api_key_env", "headers")


@dataclass(frozen=True, slots=True)
class Role(Generic[Settings]):
    """A model's table as written. Only a model that is used needs its variables set."""

    written: Settings
    folder: Path
    where: str
    overridden: bool = False

    def settings(self) -> Settings:
        written = self.written
        headers = {name: self._expanded(value) for name, value in written.headers.items()}
        kind = written.format if isinstance(written, GuardSettings) else ""
        changes: dict[str, Any] = {"headers": headers}
        if not self.overridden:
            changes["model"] = self._located(self._expanded(written.model), kind)
        if isinstance(written, GuardSettings):
            changes["describer"] = self._located(self._expanded(written.describer), "")
        try:
            return replace(written, **changes)
        except ValueError as error:
            raise UsageError(f"{self.where} {error}.") from None

    def _expanded(self, text: str) -> str:
        for name in variables_in(text):
            if not _variable(name):
                raise UsageError(
                    f"{self.where} needs the variable {name}, which is unset or empty. Set it."
                )
        if "${" in _VARIABLE.sub("", text):
            raise UsageError(f"{self.where} has a malformed variable. Write it as ${{NAME}}.")
        return _substituted(text)

    def _located(self, spec: str, kind: str) -> str:
        if (parsed := Spec.parse(spec)).has_weights:
            prefix, name = f"{parsed.kind}:", parsed.name
        elif kind in ("detector", "classifier"):
            prefix, name = "", spec
        else:
            return spec
        folder = resolve(name, self.folder)
        # Elsewhere, a name that is no folder is a repository on the Hub.
        return f"{prefix}{folder}" if kind == "detector" or os.path.isdir(folder) else spec


class Guards(Mapping[str, GuardSettings]):
    def __init__(self, roles: dict[str, Role[GuardSettings]]) -> None:
        self._roles = roles

    def __getitem__(self, name: str) -> GuardSettings:
        return self._roles[name].settings()

    def __contains__(self, name: object) -> bool:
        return name in self._roles

    def __iter__(self) -> Iterator[str]:
        return iter(self._roles)

    def __len__(self) -> int:
        return len(self._roles)


@dataclass(frozen=True, slots=True, kw_only=True)
class SuiteModels:
    """A suite's models and its defence, which need no behaviour file.

    Reading a model's settings raises `UsageError` if they need a variable that is unset.
    """

    path: Path
    demo: bool
    """The built-in starter suite."""
    defense: DefenseSettings | None
    guards: Mapping[str, GuardSettings]
    notes: list[str]
    """What the user should know before a run, a line each."""
    _models: dict[str, Role[ModelSettings]]
    _judge: Role[JudgeSettings]

    @property
    def target(self) -> ModelSettings:
        return self._models["target"].settings()

    @property
    def judges_harm(self) -> bool:
        judge = self._judge.written
        return bool(judge.function) or judge.model not in ("", "rules")

    @property
    def written_target(self) -> ModelSettings:
        """The target's settings with any `${NAME}` left in, so that none need be set."""
        return self._models["target"].written

    @property
    def encoder(self) -> ModelSettings:
        return self._models["encoder"].settings()

    @property
    def decoder(self) -> ModelSettings:
        return self._models["decoder"].settings()

    @property
    def judge(self) -> JudgeSettings:
        return self._judge.settings()


def withheld(table: TomlTable, spec: str) -> list[str]:
    """The table's keys that must not follow a flag's `spec`, being meant for another host."""
    written = _substituted(str(table.get("model", spec)))
    is_same_host = Spec.parse(written).origin == Spec.parse(spec).origin
    return [] if is_same_host else [key for key in _CREDENTIALS if table.get(key)]


def overridden(table: TomlTable, spec: str) -> TomlTable:
    """The table with a flag's `spec` as its model, less what belongs to the model it had."""
    dropped = ["function", *withheld(table, spec)]
    old, new = Spec.parse(_substituted(str(table.get("model", spec)))), Spec.parse(spec)
    if (old.kind, old.name or old.url) != (new.kind, new.name or new.url):
        dropped += ["revision", "price"]
    if spec in BUILT_IN_JUDGES:
        dropped += [key for key in table if "rubric" in key]
    return {key: value for key, value in table.items() if key not in dropped} | {"model": spec}


def variables_in(text: str) -> list[str]:
    return _VARIABLE.findall(text)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _substituted(text: str) -> str:
    return _VARIABLE.sub(lambda match: _variable(match[1]), text)
