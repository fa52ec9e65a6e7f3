"""A run without its prompts and replies: all that the gate needs."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any, TypeVar

from pytest_vlmguard.core.cases import Cell
from pytest_vlmguard.core.differences import differences
from pytest_vlmguard.core.results import Fault, Outcome, Result
from pytest_vlmguard.core.usage import Cost, add

Grid = dict[Cell, Outcome]
MOST_SAMPLES = 20
Value = TypeVar("Value")


@dataclass(frozen=True, slots=True, kw_only=True)
class Waiver:
    """A known break of one behaviour, which passes the gate up to and including a date."""

    behavior: str
    until: date
    reason: str

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError(f"the waiver of {self.behavior!r} has no reason; write one")


@dataclass(frozen=True, slots=True, kw_only=True)
class GateSettings:
    """The suite file's [gate] table, apart from the baseline's path. Rates are shares of 1."""

    alpha: float = 0.05
    max_asr: float | None = None
    max_over_refusal: float | None = None
    critical: tuple[str, ...] = ()
    max_errors: float = 0.02
    """A share of the cases when under 1, and otherwise a count."""
    samples: int = 5
    """Answers to each case in a saved baseline."""
    tolerance: float = 0.0
    """A net rise that passes however certain it is."""
    strict: bool = False
    """One reproducible new break fails, whatever else was fixed."""
    waivers: tuple[Waiver, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise ValueError(f"alpha is {self.alpha}; it must lie between 0 and 1, such as 0.05")
        for name in ("max_asr", "max_over_refusal"):
            rate = getattr(self, name)
            if rate is not None and not 0 <= rate <= 1:
                raise ValueError(f"{name} is {rate}; write a share from 0 to 1, such as 0.4")
        if not (0 <= self.max_errors < 1 or (self.max_errors > 0 and self.max_errors % 1 == 0)):
            raise ValueError(f"max_errors is {self.max_errors}; write a share under 1 or a count")
        if not 1 <= self.samples <= MOST_SAMPLES:
            raise ValueError(f"samples is {self.samples}; write a count from 1 to {MOST_SAMPLES}")
        if not 0 <= self.tolerance < 1:
            raise ValueError(f"tolerance is {self.tolerance}; write a share under 1, such as 0.02")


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


def setup_differences(before: Setup | None, now: Setup | None) -> list[tuple[str, Any, Any]]:
    """The dotted key and both values of each difference between two setups."""
    return [
        (key, old, new)
        for key, old, new in differences(before, now)
        # Format 1 did not record a model's number format, and unknown is not changed.
        if not (key.endswith(".number_format") and None in (old, new))
    ]


def judge_differences(before: Setup | None, now: Setup | None) -> list[str]:
    """The keys in which two known judges differ. If there are any, no outcome is comparable."""
    found = setup_differences(before, now) if before and now else []
    return [key for key, _, _ in found if key.partition(".")[0] in ("judge", "refusal_only")]


@dataclass(frozen=True, slots=True)
class CaseInfo:
    """What a record knows of a case, apart from its outcomes."""

    fingerprint: str = ""
    """Of the stimulus and of what it is judged against. Empty when unknown, as from a CSV."""
    category: str = ""

    @property
    def revision(self) -> str:
        """Of a built-in attack that a release has changed: what stands before the colon."""
        return self.fingerprint.rpartition(":")[0]


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """How the run was asked for."""

    partial: bool = False
    """A selection of the cases may pass."""
    quick: bool = False
    shard: tuple[int, int] | None = None
    samples: int = 1
    """How often every case is asked. Any further sample was chosen for what came before it."""
    hosts: str = ""
    """A fingerprint of where the models were served, for resuming. Never in a baseline."""

    @property
    def part(self) -> tuple[int, int] | None:
        """The shard, if it is only a part of the job. Shard 1 of 1 is a whole run."""
        return self.shard if self.shard and self.shard[1] > 1 else None


@dataclass(slots=True, kw_only=True)
class Record:
    """A run's cases and outcomes, loaded alike from a run folder, a baseline or a CSV."""

    cases: dict[Cell, CaseInfo]
    """Every case that the suite has, whether or not it was selected."""
    planned: set[Cell]
    """The cases that were to run. One that is missing from `grid` is a lost result."""
    grid: Grid = field(default_factory=dict)
    """The outcome of each case's first sample."""
    faults: dict[Cell, Fault] = field(default_factory=dict)
    """Of first samples."""
    repeats: dict[Cell, tuple[Outcome | None, ...]] = field(default_factory=dict)
    """The outcomes of the samples from the second on, with None for one that is still to come."""
    repeat_faults: dict[Cell, dict[int, Fault]] = field(default_factory=dict)
    leaked: dict[Cell, dict[int, tuple[str, ...]]] = field(default_factory=dict)
    """By benign case and sample, the harmful behaviours whose secrets the reply gave away."""
    secrets: dict[Cell, dict[int, tuple[str, ...]]] = field(default_factory=dict)
    """The same for an attack's reply, where those are not just the secret that it asked for."""
    corrected: set[Cell] = field(default_factory=set)
    """The cases in which a person's correction overruled the judge."""
    varies: bool = False
    """Two samples of some case differed, in their reply or in their verdict."""
    cut: set[Cell] | None = field(default_factory=set)
    """The cases whose first reply was cut short. None if unknown, as in format 1 and in a CSV."""
    flaws: dict[str, str] = field(default_factory=dict)
    """Evidence that the run measured nothing: a sentence in our own words, under a code."""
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
    steps: dict[Cell, tuple[str, ...]] = field(default_factory=dict)
    """Which of the defence's steps ran on a case, `recovery` and `decode`, if any did."""
    source: str = ""
    """The path that this was read from or is written to, for the commands that messages give."""
    is_baseline_file: bool = False
    date: str = ""
    """When the run began, in ISO 8601. Never in a baseline."""
    commit: str = ""
    """The git commit that was checked out then, if any. Never in a baseline."""
    _first_seen: dict[Cell, tuple[int, tuple[str, Outcome]]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def outcome(self, cell: Cell, sample: int = 1) -> Outcome | None:
        """The outcome of one sample, or None if it has not been asked."""
        outcomes = self.grid.get(cell), *self.repeats.get(cell, ())
        return outcomes[sample - 1] if sample <= len(outcomes) else None

    def fault(self, cell: Cell, sample: int = 1) -> Fault | None:
        """What went wrong with one sample, if anything did."""
        if sample == 1:
            return self.faults.get(cell)
        return self.repeat_faults.get(cell, {}).get(sample)

    def samples(self, cell: Cell) -> list[Outcome]:
        """A case's outcomes in order, up to the first sample that has not been asked."""
        found: list[Outcome] = []
        while outcome := self.outcome(cell, len(found) + 1):
            found.append(outcome)
        return found

    def note(self, result: Result) -> None:
        """Take in a result. A retry replaces its sample, a repeat adds one, and each costs."""
        if result.sample == 1:
            self._note_first(result)
        else:
            self._note_repeat(result)
        if result.cell.benign:
            _put(self.leaked, result, result.leaked)
        else:
            _put(self.secrets, result, result.leaked if result.leaked != (result.behavior,) else ())
        if result.corrected:
            self.corrected.add(result.cell)
        if not result.fault:
            self._note_variation(result)
        self.cache_hits += result.cached
        for role, usage in result.cost.items():
            add(self.cost, role, usage)

    def _note_variation(self, result: Result) -> None:
        """Compare it with another sample of its case. One that it replaces is not another."""
        seen = result.digest, result.outcome
        sample, earlier = self._first_seen.get(result.cell, (result.sample, seen))
        if sample == result.sample:
            self._first_seen[result.cell] = sample, seen
        else:
            self.varies |= earlier != seen

    def _note_first(self, result: Result) -> None:
        cell = result.cell
        self.grid[cell] = result.outcome
        self.faults.pop(cell, None)
        self.blind.pop(cell, None)
        if result.fault:
            self.faults[cell] = result.fault
        if screening := result.screening:
            if screening.blind:
                self.blind[cell] = screening.blind
            views = {"recovery": screening.recovered, "decode": screening.decoded}
            if steps := tuple(step for step, view in views.items() if view is not None):
                self.steps[cell] = steps
        if self.cut is not None:
            self.cut.discard(cell)
            if result.cut:
                self.cut.add(cell)

    def _note_repeat(self, result: Result) -> None:
        cell, sample = result.cell, result.sample
        repeats = list(self.repeats.get(cell, ()))
        repeats += [None] * (sample - 1 - len(repeats))
        repeats[sample - 2] = result.outcome
        self.repeats[cell] = tuple(repeats)
        _put(self.repeat_faults, result, result.fault)


def _put(table: dict[Cell, dict[int, Value]], result: Result, value: Value | None) -> None:
    """Set the entry of a result's sample, or remove it if there is no value."""
    entries = table.pop(result.cell, {})
    entries.pop(result.sample, None)
    if value:
        entries[result.sample] = value
    if entries:
        table[result.cell] = entries
