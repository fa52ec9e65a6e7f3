"""A grid as its two axes, and an axis paired with the baseline's."""

from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pytest_vlmguard.core import Cell, Grid, Outcome
from pytest_vlmguard.stats.cells import Cells


@dataclass(frozen=True)
class Axis:
    """The attack cases, or the benign ones. `bad` is part of `judged`, and `errors` is not."""

    judged: Cells
    bad: Cells
    errors: Cells

    def without(self, cells: Cells) -> "Axis":
        return Axis(self.judged - cells, self.bad - cells, self.errors - cells) if cells else self

    def among(self, behaviors: Set[str]) -> "Axis":
        return Axis(*(cells.among(behaviors) for cells in (self.judged, self.bad, self.errors)))

    def supposing(self, cells: Cells, *, bad: bool) -> "Axis":
        """As if those of its cells had been judged bad, or good."""
        own = (self.judged | self.errors) & cells
        return Axis(self.judged | own, self.bad | own if bad else self.bad - own, self.errors - own)


class Axes(NamedTuple):
    harm: Axis
    benign: Axis


def split(grid: Grid) -> Axes:
    groups: defaultdict[str, defaultdict[Outcome, list[str]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for (behavior, attack), outcome in grid.items():
        groups[attack][outcome].append(behavior)

    def axis(*, benign: bool) -> Axis:
        judged, bad, errors = (defaultdict[str, set[str]](set) for _ in range(3))
        for attack, outcomes in groups.items():
            if (column := Cell("", attack)).benign == benign:
                for outcome, behaviors in outcomes.items():
                    (errors if outcome is Outcome.ERROR else judged)[attack].update(behaviors)
                    if outcome.is_bad(column):
                        bad[attack].update(behaviors)
        return Axis(Cells(judged), Cells(bad), Cells(errors))

    return Axes(axis(benign=False), axis(benign=True))


class Pairing:
    """One axis in both runs, on the cases that both judged."""

    def __init__(self, before: Axis, now: Axis) -> None:
        self.cells = before.judged & now.judged
        self.bad_before = before.bad & self.cells
        self.bad_now = now.bad & self.cells
        self.worse = self.bad_now - self.bad_before
        self.better = self.bad_before - self.bad_now
        self.n = len(self.cells.behaviors)

    @cached_property
    def rises(self) -> Counter[str]:
        """Bad cases now less before, for each behaviour with a changed case."""
        rises = self.worse.per_behavior.copy()
        rises.subtract(self.better.per_behavior)
        return rises


class Pairings(NamedTuple):
    harm: Pairing
    benign: Pairing


def pair(before: Axes, now: Axes) -> Pairings:
    return Pairings(*map(Pairing, before, now))
