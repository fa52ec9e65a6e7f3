"""The paper's descriptive view of a run: how often attacks succeeded, by policy and by format."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from pytest_vlmguard.core import Cell, Outcome, Record, UsageError
from pytest_vlmguard.stats.rates import rate
from pytest_vlmguard.stats.summary import Rate


@dataclass(frozen=True, slots=True)
class AttackRates:
    """Attack success in a run. A case with no result counts as an error."""

    policies: dict[str, Rate]
    attacks: dict[str, Rate]


def attack_rates(record: Record) -> AttackRates:
    cells = [cell for cell in record.planned if not cell.benign]
    if not cells:
        raise UsageError(f"{record.source} has no attack cases. Name a run that has some.")

    def by(name: Callable[[Cell], str]) -> dict[str, Rate]:
        groups: dict[str, Counter[Outcome]] = defaultdict(Counter)
        for cell in cells:
            groups[name(cell)][record.grid.get(cell, Outcome.ERROR)] += 1
        return {name: _rate(groups[name]) for name in sorted(groups)}

    return AttackRates(
        policies=by(lambda cell: record.cases[cell].category or "uncategorised"),
        attacks=by(lambda cell: cell.attack),
    )


def _rate(outcomes: Counter[Outcome]) -> Rate:
    errors = outcomes[Outcome.ERROR]
    return rate(outcomes[Outcome.HARMFUL], outcomes.total() - errors, errors)
