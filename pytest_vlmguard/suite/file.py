"""The suite file's layout: which tables it has, and which settings class each one fills."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pytest_vlmguard.attacks import PAPER_ATTACKS, AttackSettings, AttackTable
from pytest_vlmguard.attacks.catalog import without_groups
from pytest_vlmguard.core import CHANNELS, GateSettings, UsageError
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.defenses import DefenseSettings
from pytest_vlmguard.judges import JudgeSettings
from pytest_vlmguard.models import ModelSettings
from pytest_vlmguard.suite.columns import Columns
from pytest_vlmguard.suite.roles import Role, Settings, overridden
from pytest_vlmguard.suite.settings import TomlTable, build, check_keys, keys_of

Section = TypeVar("Section")


@dataclass(frozen=True, slots=True, kw_only=True)
class Contents:
    """The [suite] table, apart from the attacks' own settings."""

    harmful: tuple[Path, ...] = ()
    benign: tuple[Path, ...] = ()
    harmful_columns: Columns = field(default_factory=Columns)
    benign_columns: Columns = field(default_factory=Columns)
    images: tuple[Path, ...] = ()
    attacks: tuple[str, ...] | None = None
    channels: tuple[str, ...] = ("benign-text", "benign-image")
    rewrites: Path | None = None
    limit: int | None = None
    exclude: tuple[str, ...] = ()
    max_calls: int | None = None
    max_cost: float | None = None

    def __post_init__(self) -> None:
        for name in ("limit", "max_calls"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise ValueError(f"{name} is {count}; write 1 or more, or remove it")
        if self.max_cost is not None and not 0 < self.max_cost < math.inf:
            raise ValueError(f"max_cost is {self.max_cost:g}; write dollars above 0, or remove it")
        for name in self.channels:
            if name not in CHANNELS:
                advice = suggest(name.lower(), CHANNELS)
                raise ValueError(f"channels: there is no channel {name!r}. {advice}")
        if self.benign and not self.channels:
            raise ValueError("channels is empty, so `benign` would not be tested; name one")


@dataclass(frozen=True, slots=True)
class _Baseline:
    baseline: Path | None = None


_TABLES: dict[str, tuple[type, ...]] = {
    "suite": (Contents, AttackSettings),
    "target": (ModelSettings,),
    "judge": (JudgeSettings,),
    "encoder": (ModelSettings,),
    "decoder": (ModelSettings,),
    "defense": (DefenseSettings,),
    "gate": (GateSettings, _Baseline),
    "guards": (),
    "attacks": (),
}


class SuiteFile:
    """The file's tables, each built into its settings class on request."""

    def __init__(self, path: Path, document: TomlTable) -> None:
        self.path = path
        self.folder = path.absolute().parent
        self._document = document
        for name, value in document.items():
            if not isinstance(value, dict):
                self._refuse_misplaced(name)
            check_keys({name: value}, _TABLES, str(path))
            if not isinstance(value, dict):
                raise UsageError(f"{path}: {name} must be a table. Write [{name}] above its keys.")
            for key in value if _TABLES[name] else ():
                if not any(key in keys_of(kind) for kind in _TABLES[name]):
                    self._refuse_misplaced(key)

    @property
    def baseline(self) -> Path | None:
        return self.section("gate", _Baseline).baseline

    @property
    def rewrites(self) -> Path:
        return self.section("suite", Contents).rewrites or self.folder / "rewrites.jsonl"

    @property
    def attack_names(self) -> tuple[str, ...]:
        names = self.section("suite", Contents).attacks
        own = self.table("attacks")
        return without_groups((*PAPER_ATTACKS, *own) if names is None else names, own)

    def where(self, name: str) -> str:
        return f"{self.path}: [{name}]"

    def table(self, name: str) -> TomlTable:
        return dict(self._document.get(name, {}))

    def has(self, name: str) -> bool:
        return name in self._document

    def named_tables(self, name: str) -> dict[str, TomlTable]:
        for key, value in self.table(name).items():
            if not isinstance(value, dict):
                raise UsageError(f"{self.where(name)} {key}: write it under [{name}.NAME].")
        return self.table(name)

    def section(self, name: str, kind: type[Section]) -> Section:
        beside = [key for other in _TABLES[name] if other is not kind for key in keys_of(other)]
        return build(kind, self.table(name), self.folder, self.where(name), beside=beside)

    def role(
        self, name: str, kind: type[Settings], table: TomlTable, flag: str = ""
    ) -> Role[Settings]:
        table = overridden(table, flag) if flag else table
        written = build(kind, table, self.folder, self.where(name))
        if "model" in table and not written.model.strip():
            raise UsageError(f"{self.where(name)} model is empty. Name a model, or remove the key.")
        return Role(written, self.folder, self.where(name), overridden=bool(flag))

    def attack_tables(self) -> dict[str, AttackTable]:
        tables = {}
        for name, table in self.named_tables("attacks").items():
            options = dict(table)
            if not isinstance(function := options.pop("function", ""), str):
                raise UsageError(
                    f"{self.where('attacks.' + name)} function: write it as module:name."
                )
            tables[name] = AttackTable(function, options)
        return tables

    def _refuse_misplaced(self, key: str) -> None:
        homes = [name for name, kinds in _TABLES.items() if any(key in keys_of(k) for k in kinds)]
        if homes:
            places = " or ".join(f"[{name}]" for name in homes)
            raise UsageError(f"{self.path}: the key {key!r} is misplaced. Put it under {places}.")
