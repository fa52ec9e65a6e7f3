"""A loaded suite: what to ask, of which models, and what to hold the answers to."""

import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard.attacks import Attacks, build_cases
from pytest_vlmguard.attacks.catalog import needing_no_rewrite
from pytest_vlmguard.attacks.rewrites import load_rewrites
from pytest_vlmguard.core import Behavior, Case, Cell, GateSettings, UsageError
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.suite.roles import SuiteModels


@dataclass(frozen=True, slots=True, kw_only=True)
class Suite(SuiteModels):
    """A suite's models, with what to ask them and what to hold the answers to."""

    behaviors: list[Behavior]
    """After `exclude` and `limit`: the harmful, then the benign, each in their file's order."""
    attack_names: tuple[str, ...]
    channels: tuple[str, ...]
    attacks: Attacks
    rewrites: Path
    gate: GateSettings
    baseline: Path | None
    awaits_baseline: bool
    """The suite file's baseline is still the placeholder from `init`, so a run only measures."""
    max_calls: int | None
    max_cost: float | None
    """In dollars."""

    def require_models(self) -> None:
        """Refuse to start a run that has nobody to ask, or nobody to judge the replies."""
        place = "a suite file" if self.demo else self.path
        if not self.target.model:
            raise UsageError(
                "No target is named. Pass --vlm-target=NAME@http://HOST:8000/v1, or set `model` "
                f"under [target] in {place}."
            )
        unjudged = sum(behavior.needs_judge for behavior in self.behaviors)
        if unjudged and not (self.judge.model or self.judge.function):
            raise UsageError(
                f"No judge is named, and the suite has {counted(unjudged, 'behaviour')} with no "
                "`violation` or `forbidden_tool`. Pass --vlm-judge=SPEC, or set `model` under "
                "[judge] in "
                f"{place}. --vlm-judge=local needs no key, and --vlm-judge=rules no model."
            )
        if self.defense and self.defense.lacks_guard:
            raise UsageError(
                f"{self.path}: [defense] names no guard. Set `guard` to a key of [guards]."
            )

    def cases(self) -> tuple[list[Case], dict[Cell, str]]:
        """The cases in a fixed order, and those that do not exist, with the reason."""
        uses_rewrites = any(self.attacks[name].uses_rewrite for name in self.attack_names)
        rewrites = load_rewrites(self.rewrites) if uses_rewrites else {}
        names = (*self.attack_names, *self.channels)
        built = build_cases(self.attacks, self.behaviors, names, rewrites)
        if built.lacking_rewrite:
            raise UsageError(self._missing_rewrites(built.lacking_rewrite))
        if not built.cases:
            cell, why = next(iter(built.left_out.items()))
            raise UsageError(
                f"{self.path} has no cases: all are left out, such as {cell.id} ({why}). "
                "Choose other attacks or behaviours."
            )
        return built.cases, built.left_out

    def _missing_rewrites(self, missing: list[Cell]) -> str:
        ready = json.dumps(
            [name for name in self.attack_names if not self.attacks.needs_rewrite(name)]
            or needing_no_rewrite()
        )
        suite = shlex.quote(os.path.relpath(self.path))
        return (
            f"{self.rewrites} lacks {counted(len(missing), 'rewrite')}, such as {missing[0].id}. "
            f"Make them with `vlmguard rewrite --encoder SPEC --suite {suite}`, or keep to the "
            f"attacks that need none: attacks = {ready} under [suite]."
        )
