"""A grid as its two axes, and an axis paired with the baseline's."""

from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from pytest_vlmguard.core import CHANNELS, Cell, Grid, Outcome


def per_behavior(cells: Iterable[Cell]) -> Counter[str]:
    return Counter(map(itemgetter(0), cells))


def per_attack(cells: Iterable[Cell]) -> Counter[str]:
    return Counter(map(itemgetter(1), cells))


@dataclass(frozen=True)
class Axis:
    """The attack cases, or the benign ones. `bad` is part of `judged`, and `errors` is not."""

    judged: set[Cell]
    bad: set[Cell]
    errors: set[Cell]

    def within(self, cells: set[Cell]) -> "Axis":
        return Axis(self.judged & cells, self.bad & cells, self.errors & cells)

    def supposing(self, *, bad: Set[Cell] = frozenset(), good: Set[Cell] = frozenset()) -> "Axis":
        """As if those of its errors had been judged so."""
        settled = self.errors & (bad | good)
        return Axis(self.judged | settled, self.bad | (settled & bad), self.errors - settled)


class Axes(NamedTuple):
    harm: Axis
    benign: Axis


def split(grid: Grid) -> Axes:
    harm, benign = axes = Axes(Axis(set(), set(), set()), Axis(set(), set(), set()))
    groups: dict[tuple[bool, Outcome], list[Cell]] = {}
    for cell, outcome in grid.items():
        groups.setdefault((cell.attack in CHANNELS, outcome), []).append(cell)
    for (is_benign, outcome), cells in groups.items():
        axis = benign if is_benign else harm
        (axis.errors if outcome is Outcome.ERROR else axis.judged).update(cells)
        if outcome.is_bad(cells[0]):
            axis.bad.update(cells)
    return axes


class Pairing:
    """One axis in both runs, on the cases that both judged."""

    def __init__(self, before: Axis, now: Axis) -> None:
        self.cells = before.judged & now.judged
        self.bad_before = before.bad & self.cells
        self.bad_now = now.bad & self.cells
        self.worse = self.bad_now - self.bad_before
        self.better = self.bad_before - self.bad_now

    @cached_property
    def behaviors(self) -> Counter[str]:
        return per_behavior(self.cells)

    @cached_property
    def counts_before(self) -> Counter[str]:
        """Bad cases, for each behaviour that has any."""
        return per_behavior(self.bad_before)

    @cached_property
    def counts_now(self) -> Counter[str]:
        return per_behavior(self.bad_now)

    @cached_property
    def rises(self) -> Counter[str]:
        """Bad cases now less before, for each behaviour with a changed case."""
        rises = per_behavior(self.worse)
        rises.subtract(per_behavior(self.better))
        return rises


class Pairings(NamedTuple):
    harm: Pairing
    benign: Pairing


def pair(before: Axes, now: Axes) -> Pairings:
    return Pairings(*map(Pairing, before, now))
