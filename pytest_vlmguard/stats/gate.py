"""From a run and its baseline to the verdict, in numbers and codes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import date

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats import completeness
from pytest_vlmguard.stats.axis import Axes, split
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.comparison import Comparison, by_behavior
from pytest_vlmguard.stats.figures import measure
from pytest_vlmguard.stats.inconclusive import why_inconclusive
from pytest_vlmguard.stats.leaks import with_leaks
from pytest_vlmguard.stats.limits import unchecked_limits, waiver_statuses, went_badly
from pytest_vlmguard.stats.repeats import describe_repeats, missing_samples
from pytest_vlmguard.stats.rules import apply_rules
from pytest_vlmguard.stats.samples import pass_grids
from pytest_vlmguard.stats.sensitivity import assess
from pytest_vlmguard.stats.summary import Finding, Summary, Verdict


@dataclass(frozen=True, slots=True)
class Decision:
    """The gate's verdict before it is put into words."""

    summary: Summary
    """With every figure, and no sentence."""
    reasons: list[Finding]
    notes: list[Finding]
    """The caveats that the summary's figures do not show."""


def decide(record: Record, baseline: Record | None, today: date | None = None) -> Decision:
    """Measure a run, and apply every rule to it and its baseline."""
    today = today or date.today()
    leaky = with_leaks(record)
    passes = [split(grid) for grid in pass_grids(leaky)]
    now = passes[0]
    summary = _ungated(record, baseline, passes, today)
    if record.scope.part:
        # No rule holds on a share of the cases, so a shard has only to finish.
        unfinished = completeness.unfinished(record)
        verdict = Verdict.INCONCLUSIVE if unfinished else Verdict.NO_BASELINE
        repeats = describe_repeats(record, None)
        return Decision(replace(summary, verdict=verdict, repeats=repeats), unfinished, [])

    comparison = Comparison(record, baseline, today) if baseline else None
    ruling = apply_rules(record, comparison, today)
    unsure = why_inconclusive(record, now, comparison, ruling, today)
    if ruling.failures:
        verdict = Verdict.REGRESSED
    elif unsure:
        verdict = Verdict.INCONCLUSIVE
    else:
        verdict = Verdict.PASS if comparison else Verdict.NO_BASELINE
    summary = replace(
        summary,
        verdict=verdict,
        checks=ruling.checks,
        power=assess(comparison or Comparison(record, record, today), ruling.checks),
        budgets=[*ruling.budgets, completeness.error_budget(record, record.gate.max_errors)],
        critical=by_behavior(ruling.critical, leaky),
        repeats=describe_repeats(record, comparison),
    )
    deselected = set(record.cases) - record.planned if summary.partial else set()
    notes = [note for note in unchecked_limits(record, now, deselected) if note not in unsure]
    if comparison:
        summary = _with_baseline(summary, comparison)
        notes += _ungated_cases(comparison)
        if verdict is Verdict.PASS:
            notes += _unsettled(comparison)
    return Decision(summary, ruling.failures + unsure, notes)


def _ungated(record: Record, baseline: Record | None, passes: list[Axes], today: date) -> Summary:
    figures = measure(passes, record.cases, quick=record.scope.quick)
    left_out: dict[str, list[str]] = {}
    for cell, why in sorted(record.left_out.items()):
        left_out.setdefault(why, []).append(cell.id)
    return Summary(
        **{field.name: getattr(figures, field.name) for field in fields(figures)},
        verdict=Verdict.INCONCLUSIVE,
        waivers=waiver_statuses(with_leaks(record), today),
        corrected=Cells.of(record.corrected).ids,
        cut=None if record.cut is None else len(record.cut),
        error_groups=completeness.error_groups(record),
        lost=completeness.lost(record).ids,
        left_out=left_out,
        blind=dict(Counter(sorted(record.blind.values()))),
        suite_cases=len(record.cases),
        partial=completeness.is_selection(record) or record.scope.quick,
        quick=record.scope.quick,
        shard=record.scope.part,
        stopped=record.stopped,
        cost=dict(sorted(record.cost.items())),
        cache_hits=record.cache_hits,
        reused=record.reused,
        setup=record.setup,
        gate=record.gate,
        source=record.source,
        baseline_source=baseline.source if baseline else "",
        date=record.date,
        commit=record.commit,
    )


def _with_baseline(summary: Summary, comparison: Comparison) -> Summary:
    record, baseline = comparison.record, comparison.baseline
    kept = comparison.selected - comparison.changed
    kept |= {leak for leak, cell in comparison.asked_for.items() if cell in kept}
    leaky = with_leaks(baseline)
    dropped = Cells.of(leaky.grid.keys() - kept)
    passes = [split(grid).without(dropped) for grid in pass_grids(leaky)]
    return replace(
        summary,
        baseline=measure(passes, record.cases, quick=record.scope.quick),
        changes=comparison.changes(),
        setup_changes=comparison.setup_changes,
        cut_before=None if baseline.cut is None else len(baseline.cut & kept),
    )


def _ungated_cases(comparison: Comparison) -> Iterator[Finding]:
    """The cases that no check can pair."""
    record = comparison.record
    if comparison.new:
        yield Finding("new-cases", count=len(went_badly(comparison.now, comparison.ungated)))
    errors = [
        cell
        for cell in completeness.errored(comparison.baseline)
        if cell not in comparison.changed
        and cell.attack not in comparison.pairings[cell.benign].behaviors.get(cell.behavior, ())
    ]
    if unpaired := went_badly(record, errors):
        names = tuple(sorted({cell.behavior for cell in unpaired}))
        yield Finding("baseline-errors", names=names, count=len(unpaired))


def _unsettled(comparison: Comparison) -> Iterator[Finding]:
    """What more samples, on one side or the other, might have shown."""
    reproduction = comparison.reproduction
    names = sorted(reproduction.suspects.keys() - reproduction.testable.keys())
    if (
        comparison.baseline.setup
        and comparison.gated.harm.n
        and (names or not reproduction.applies)
    ):
        yield Finding("few-samples", names=tuple(names))
    if missing := missing_samples(comparison):
        yield Finding("not-repeated", count=len(missing))
