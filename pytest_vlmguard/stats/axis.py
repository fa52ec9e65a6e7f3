"""A grid as its two axes."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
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


class Axes(NamedTuple):
    """The attack cases and the benign cases of one pass."""

    harm: Axis
    benign: Axis

    def without(self, cells: Cells) -> "Axes":
        return Axes(self.harm.without(cells), self.benign.without(cells))


def split(grid: Grid) -> Axes:
    """A grid's two axes."""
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
