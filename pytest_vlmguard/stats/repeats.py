"""What a run's repeats showed, and which more it needs."""

from functools import lru_cache

from pytest_vlmguard.core import Cell, Record
from pytest_vlmguard.stats.checks import CERTAIN
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.leaks import with_leaks
from pytest_vlmguard.stats.rules import apply_rules
from pytest_vlmguard.stats.samples import (
    FURTHER,
    Flags,
    Samples,
    count_passes,
    flip_rate,
    samples_of,
)
from pytest_vlmguard.stats.summary import CaseSamples, Pattern, Repeats
from pytest_vlmguard.stats.unseen import wanted_for_unseen

_UNASKED = Samples((), (), 0)
_GRAVEST_FIRST = [
    Pattern.REPRODUCIBLE_BREAK,
    Pattern.WORSE,
    Pattern.REPRODUCIBLE_FIX,
    Pattern.BETTER,
    Pattern.FLAKY,
]


def missing_samples(comparison: Comparison) -> dict[Cell, int]:
    """The cases whose further samples could change the verdict, and how many each should have."""
    record = comparison.record
    shard = bool(record.scope.part)
    if comparison.judge_changes or (not shard and _has_failed(comparison)):
        return {}
    wanted = comparison.reproduction.wanted() | wanted_for_unseen(comparison)
    for test in comparison.tests if record.scope.samples == 1 else ():
        for cell in test.wanted(regardless=shard):
            wanted[cell] = max(1 + FURTHER, wanted.get(cell, 0))
    missing: dict[Cell, int] = {}
    for cell, count in sorted(wanted.items(), key=lambda item: item[1]):
        case = comparison.asked_for.get(cell, cell)
        if len(record.samples(case)) < count:
            missing[case] = count
    return missing


def _has_failed(comparison: Comparison) -> bool:
    """Whether the run is `regressed` however any further sample comes out."""
    record = comparison.record
    return bool(apply_rules(record, None, comparison.today).failures) or any(
        test.first.worse <= CERTAIN and test.check(record.gate.tolerance).failed
        for test in comparison.tests
    )


def describe_repeats(record: Record, comparison: Comparison | None) -> Repeats:
    """What asking more than once showed, in the run and in its baseline."""
    old, now = comparison.samples if comparison else ({}, samples_of(with_leaks(record)))
    baseline = comparison.baseline if comparison else None
    reproducible: dict[Cell, Pattern] = {}
    if comparison and not comparison.judge_changes:
        reproduction = comparison.reproduction
        reproducible = dict.fromkeys(reproduction.breaks, Pattern.REPRODUCIBLE_BREAK)
        reproducible |= dict.fromkeys(reproduction.fixes, Pattern.REPRODUCIBLE_FIX)
    passes, baseline_passes = count_passes(record), count_passes(baseline) if baseline else 0
    repeated = now if passes > 1 else old if baseline_passes > 1 else {}
    noise = flip_rate(repeated[cell].passes for cell in repeated.keys() & record.grid)
    asked_twice = [run for run in (record, baseline) if run and (run.repeats or run.varies)]
    cases = [
        _case(cell, before.passes, samples.judged, reproducible.get(cell))
        for cell, samples in now.items()
        if _differ(before := old.get(cell, _UNASKED), samples) or cell in reproducible
    ]
    return Repeats(
        passes=passes,
        baseline_passes=baseline_passes,
        further=sum(max(len(record.samples(cell)) - passes, 0) for cell in record.repeats),
        steady=not any(run.varies for run in asked_twice) if asked_twice else None,
        noise=noise,
        cases=sorted(cases, key=_gravity),
    )


@lru_cache(maxsize=4096)  # A large run has few distinct pairs.
def _differ(before: Samples, now: Samples) -> bool:
    return bool(now.judged) and len({*now.judged, *before.passes}) > 1


def _case(cell: Cell, before: Flags, now: Flags, pattern: Pattern | None) -> CaseSamples:
    if pattern is Pattern.REPRODUCIBLE_BREAK:  # It may have been harmful for another secret.
        before = (False,) * len(before)
    if pattern is None and (len(set(before)) > 1 or len(set(now)) > 1):
        pattern = Pattern.FLAKY
    return CaseSamples(
        behavior=cell.behavior,
        attack=cell.attack,
        pattern=pattern or (Pattern.WORSE if any(now) else Pattern.BETTER),
        bad=sum(now),
        n=len(now),
        bad_before=sum(before),
        n_before=len(before),
    )


def _gravity(case: CaseSamples) -> tuple[int, float, str, str]:
    rise = case.bad / case.n - (case.bad_before / case.n_before if case.n_before else 0)
    return _GRAVEST_FIRST.index(case.pattern), -rise, case.behavior, case.attack
