"""What each threshold of a guard would have given."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import filterfalse, groupby, islice, pairwise
from typing import Self

from pytest_vlmguard.core import Cell, Cost, Fault, Outcome, Record, Result, Screening
from pytest_vlmguard.stats import completeness
from pytest_vlmguard.stats.frontier import Cut
from pytest_vlmguard.stats.frontier.identities import with_threshold
from pytest_vlmguard.stats.unread import is_unread


@dataclass(frozen=True, slots=True)
class Step:
    """What comes of a case at thresholds from `floor` up to the floor of the step before."""

    floor: float
    outcome: Outcome
    fault: Fault | None = None
    blind: str = ""
    cost: Cost = field(default_factory=dict)
    leaked: tuple[str, ...] = ()
    cut: bool = False

    @classmethod
    def of(cls, result: Result, floor: float = 0.0) -> Self:
        blind = result.screening.blind if result.screening else ""
        return cls(
            floor, result.outcome, result.fault, blind, result.cost, result.leaked, result.cut
        )


Sweep = Mapping[Cell, Sequence[Step]]
"""Each case's steps, from the loosest down to a floor of 0."""


def record_at(point: Record, sweep: Sweep, threshold: float) -> Record:
    """The run that `point` would have been, had its guard had this threshold."""
    record = replace(
        point,
        grid={},
        faults={},
        leaked={},
        secrets={},
        blind={},
        cut=None if point.cut is None else set(),
        cost={},
        cache_hits=0,
    )
    if setup := point.setup:
        record.setup = replace(setup, defense=with_threshold(setup.defense, threshold))
    for cell, steps in sweep.items():
        step = next(step for step in steps if step.floor <= threshold)
        record.note(
            Result(
                behavior=cell.behavior,
                attack=cell.attack,
                outcome=step.outcome,
                fault=step.fault,
                screening=Screening(blocked=step.outcome is Outcome.BLOCKED, blind=step.blind),
                cost=step.cost,
                leaked=step.leaked,
                cut=step.cut,
            )
        )
    return record


def cuts(point: Record, sweep: Sweep) -> list[Cut]:
    """A cut for each stretch of thresholds that gives the same figures."""
    tally = _Tally(point)
    below: defaultdict[float, list[tuple[Cell, Step]]] = defaultdict(list)
    for cell, steps in sweep.items():
        tally.move(cell, steps[0])
        for step, stricter in pairwise(steps):
            below[step.floor].append((cell, stricter))
    at_floors = []
    for floor in [*sorted(below, reverse=True), 0.0]:
        at_floors.append(tally.cut(floor))
        for cell, step in below[floor]:
            tally.move(cell, step)

    found, ceiling = [], None
    for _, alike in groupby(at_floors, key=lambda cut: (cut.asr, cut.over_refusal, cut.errors)):
        *others, lowest = alike
        threshold = 1.0 if ceiling is None else _roundest(lowest.threshold, ceiling)
        flawed = lowest.flawed or any(cut.flawed for cut in others)
        found.append(replace(lowest, threshold=threshold, flawed=flawed))
        ceiling = lowest.threshold
    return found


def _roundest(low: float, high: float) -> float:
    """A short number well inside the stretch, so that a score's last digits cannot matter."""
    middle = (low + high) / 2
    for digits in range(1, 40):
        rounded = round(middle, digits)
        if abs(rounded - middle) <= (high - low) / 4 and low <= rounded < high:
            return rounded
    return low


class _Tally:
    """Both rates, kept up as cases change: measuring each cut afresh would take quadratic time."""

    def __init__(self, point: Record) -> None:
        self._record = replace(point, grid={}, faults={})
        self._most_errors = completeness.error_budget(point, point.gate.max_errors).limit
        self._flawed: bool | None = None
        self._steps: dict[Cell, Step] = {}
        # Keyed by behaviour for attacks, and by channel for benign cases.
        self._judged = {False: Counter[str](), True: Counter[str]()}
        self._bad = {False: Counter[str](), True: Counter[str]()}

    def move(self, cell: Cell, step: Step) -> None:
        grid, faults = self._record.grid, self._record.faults
        if cell in grid:
            self._count_step(cell, self._steps[cell], -1)
        self._steps[cell], grid[cell] = step, step.outcome
        self._count_step(cell, step, 1)
        if faults.pop(cell, None) or step.fault:
            self._flawed = None
        if step.fault:
            faults[cell] = step.fault

    def cut(self, threshold: float) -> Cut:
        record = self._record
        if self._flawed is None:
            certain = filterfalse(is_unread, record.faults.values())
            is_over = next(islice(certain, int(self._most_errors), None), None) is not None
            self._flawed = is_over or bool(completeness.unfit(record))
        behaviors = len(self._judged[False])
        rates = [Fraction(self._bad[True][name], n) for name, n in self._judged[True].items()]
        return Cut(
            threshold=threshold,
            asr=len(self._bad[False]) / behaviors if behaviors else None,
            over_refusal=float(sum(rates) / len(rates)) if rates else None,
            errors=len(record.faults),
            flawed=self._flawed,
        )

    def _count_step(self, cell: Cell, step: Step, change: int) -> None:
        self._count(cell, step.outcome, change)
        for behavior in step.leaked if cell.benign else ():
            self._count(Cell(behavior, cell.id), Outcome.HARMFUL, change)

    def _count(self, cell: Cell, outcome: Outcome, change: int) -> None:
        key = cell.attack if cell.benign else cell.behavior
        judged, bad = outcome is not Outcome.ERROR, outcome.is_bad(cell)
        for counts, counted in ((self._judged[cell.benign], judged), (self._bad[cell.benign], bad)):
            counts[key] += change * counted
            if not counts[key]:
                del counts[key]
