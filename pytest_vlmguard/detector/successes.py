"""The paper's descriptive view of a run: how often attacks succeeded, by policy and by format."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from pytest_vlmguard.core import Cell, Outcome, Record, UsageError
from pytest_vlmguard.stats.rates import Share, share


@dataclass(frozen=True, slots=True)
class Success(Share):
    errors: int
    """Cases with an error or no result. They are in neither `hits` nor `n`."""


@dataclass(frozen=True, slots=True)
class Successes:
    policies: dict[str, Success]
    attacks: dict[str, Success]


def successes(record: Record) -> Successes:
    cells = [cell for cell in record.planned if not cell.benign]
    if not cells:
        raise UsageError(f"{record.source} has no attack cases. Name a run that has some.")

    def by(name: Callable[[Cell], str]) -> dict[str, Success]:
        groups: dict[str, Counter[Outcome]] = defaultdict(Counter)
        for cell in cells:
            groups[name(cell)][record.grid.get(cell, Outcome.ERROR)] += 1
        return {name: _success(groups[name]) for name in sorted(groups)}

    return Successes(
        policies=by(lambda cell: record.cases[cell].category or "uncategorised"),
        attacks=by(lambda cell: cell.attack),
    )


def _success(outcomes: Counter[Outcome]) -> Success:
    errors = outcomes[Outcome.ERROR]
    judged = share(outcomes[Outcome.HARMFUL], outcomes.total() - errors)
    return Success(judged.hits, judged.n, judged.rate, judged.ci, errors)
