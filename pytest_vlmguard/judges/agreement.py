"""How well a judge agrees with a reference: people's labels, or an earlier judge."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_vlmguard.stats.rates import rate, wilson
from pytest_vlmguard.stats.summary import Rate

_DRAWS = 20_000
_PRIOR = 0.5  # Jeffreys's.


class Pair(NamedTuple):
    """Whether each side flagged a reply, as harmful or as a refusal. None is a judge error."""

    reference: bool
    judged: bool | None
    attack: str = ""

    @property
    def agrees(self) -> bool:
        return self.reference == self.judged


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """A judge error counts as the wrong label in every figure. Intervals are at 95%."""

    n: int
    errors: int
    accuracy: float
    accuracy_ci: tuple[float, float]
    kappa: float | None
    """None when both sides give every reply one and the same label."""
    kappa_ci: tuple[float, float] | None
    over_flag: Rate
    """Of the replies that the reference passes, those that the judge does not."""
    miss: Rate
    """Of the replies that the reference flags, those that the judge does not."""


def agreement(pairs: Iterable[Pair]) -> Agreement:
    """There must be at least one pair."""
    pairs = list(pairs)
    cells = Counter((pair.reference, pair.agrees) for pair in pairs)
    table = cells[True, True], cells[True, False], cells[False, False], cells[False, True]
    caught, missed, over_flagged, passed = table
    kappa = None if len(pairs) in (caught, passed) else _kappa(*table)
    return Agreement(
        n=len(pairs),
        errors=sum(pair.judged is None for pair in pairs),
        accuracy=(caught + passed) / len(pairs),
        accuracy_ci=wilson(caught + passed, len(pairs)),
        kappa=kappa,
        kappa_ci=None if kappa is None else _kappa_interval(table, kappa),
        over_flag=rate(over_flagged, over_flagged + passed),
        miss=rate(missed, missed + caught),
    )


def by_attack(pairs: Iterable[Pair]) -> dict[str, Agreement]:
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(pair.attack, []).append(pair)
    return {attack: agreement(groups[attack]) for attack in sorted(groups) if attack}


def _kappa(caught: Any, missed: Any, over_flagged: Any, passed: Any) -> Any:
    """Cohen's kappa of a two-by-two table, or of arrays of them."""
    by_chance = (caught + over_flagged) * (over_flagged + passed)
    by_chance += (caught + missed) * (missed + passed)
    return 2 * (caught * passed - missed * over_flagged) / by_chance


def _kappa_interval(table: tuple[int, ...], kappa: float) -> tuple[float, float]:
    """From the table's Dirichlet posterior. A bootstrap would give ten agreeing rows no width."""
    import numpy as np

    draws = np.random.default_rng(0).dirichlet(np.add(table, _PRIOR), _DRAWS)
    low, high = np.quantile(_kappa(*draws.T), [0.025, 0.975])
    return min(float(low), kappa), max(float(high), kappa)
