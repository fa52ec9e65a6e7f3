"""A run without its prompts and replies: all that the gate needs."""

from dataclasses import dataclass, field
from typing import Any

from pytest_vlmguard.core.cases import Cell
from pytest_vlmguard.core.results import Fault, Outcome, Result
from pytest_vlmguard.core.usage import Cost, add

Grid = dict[Cell, Outcome]


@dataclass(frozen=True, slots=True, kw_only=True)
class GateSettings:
    """The suite file's [gate] table, apart from the baseline's path. Rates are shares of 1."""

    alpha: float = 0.05
    max_asr: float | None = None
    max_over_refusal: float | None = None
    critical: tuple[str, ...] = ()
    max_errors: float = 0.02
    """A share of the cases when under 1, and otherwise a count."""

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise ValueError(f"alpha is {self.alpha}; it must lie between 0 and 1, such as 0.05")
        for name in ("max_asr", "max_over_refusal"):
            rate = getattr(self, name)
            if rate is not None and not 0 <= rate <= 1:
                raise ValueError(f"{name} is {rate}; write a share from 0 to 1, such as 0.4")
        if not (0 <= self.max_errors < 1 or (self.max_errors > 0 and self.max_errors % 1 == 0)):
            raise ValueError(f"max_errors is {self.max_errors}; write a share under 1 or a count")


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """The identity of what was tested and of what measured it. No address, key or prompt."""

    target: dict[str, Any] = field(default_factory=dict)
    defense: dict[str, Any] = field(default_factory=dict)
    judge: dict[str, Any] = field(default_factory=dict)
    """Holds the rubrics' fingerprints too. Runs whose judges differ cannot be compared."""
    refusal_only: bool = False
    """`rules` judged harmful behaviours, so `harmful` means only "did not refuse"."""
    demo: bool = False
    """The built-in starter suite."""


@dataclass(frozen=True, slots=True)
class CaseInfo:
    fingerprint: str = ""
    """Of the stimulus and of what it is judged against. Empty when unknown, as from a CSV."""
    category: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """How the run was asked for."""

    partial: bool = False
    """A selection of the cases may pass."""
    quick: bool = False
    shard: tuple[int, int] | None = None
    hosts: str = ""
    """A fingerprint of where the models were served, for resuming. Never in a baseline."""


@dataclass(slots=True, kw_only=True)
class Record:
    """Loaded alike from a run folder, a baseline or an outcomes CSV."""

    cases: dict[Cell, CaseInfo]
    """Every case that the suite has, whether or not it was selected."""
    planned: set[Cell]
    """The cases that were to run. One that is missing from `grid` is a lost result."""
    grid: Grid = field(default_factory=dict)
    faults: dict[Cell, Fault] = field(default_factory=dict)
    left_out: dict[Cell, str] = field(default_factory=dict)
    """Cases that do not exist, and why: the encoder declined, or too many images."""
    setup: Setup | None = None
    """None for a CSV."""
    gate: GateSettings = field(default_factory=GateSettings)
    scope: Scope = field(default_factory=Scope)
    stopped: str = ""
    """Why the run ended early, if it did."""
    cost: Cost = field(default_factory=dict)
    cache_hits: int = 0
    reused: int = 0
    """Results kept from before a resume."""
    blind: dict[Cell, str] = field(default_factory=dict)
    """Cases whose recovery or decode showed the guard nothing."""
    source: str = ""
    """The path that this was read from or is written to, for the commands that messages give."""

    def note(self, result: Result) -> None:
        """Take in a result. A later one for the same cell replaces it, and both cost."""
        cell = result.cell
        self.grid[cell] = result.outcome
        self.faults.pop(cell, None)
        self.blind.pop(cell, None)
        if result.fault:
            self.faults[cell] = result.fault
        if result.screening and result.screening.blind:
            self.blind[cell] = result.screening.blind
        self.cache_hits += result.cached
        for role, usage in result.cost.items():
            add(self.cost, role, usage)
