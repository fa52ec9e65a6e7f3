"""From a run and its baseline to the verdict."""

from collections import Counter
from dataclasses import fields, replace

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats import fitness
from pytest_vlmguard.stats.axis import Axes, split
from pytest_vlmguard.stats.comparison import Comparison, by_behavior
from pytest_vlmguard.stats.doubts import doubts
from pytest_vlmguard.stats.figures import measure
from pytest_vlmguard.stats.headline import headline
from pytest_vlmguard.stats.limits import unchecked_limits
from pytest_vlmguard.stats.next_steps import next_steps
from pytest_vlmguard.stats.notes import notes
from pytest_vlmguard.stats.regressions import apply_rules, regressions
from pytest_vlmguard.stats.sensitivity import assess
from pytest_vlmguard.stats.summary import Summary, Verdict


def decide(record: Record, baseline: Record | None) -> Summary:
    now = split(record.grid)
    unfinished = fitness.unfinished(record)
    summary = replace(
        _ungated(record, baseline, now), lost=fitness.lost(record).ids if unfinished else []
    )
    if record.scope.shard:
        # No rule holds on a share of the cases, so a shard has only to finish.
        verdict = Verdict.INCONCLUSIVE if unfinished else Verdict.NO_BASELINE
        return _explained(replace(summary, verdict=verdict, reasons=unfinished), record, None)

    comparison = Comparison(record, baseline, now) if baseline else None
    pairings = comparison.pairings if comparison else None
    findings = apply_rules(record, now, pairings)
    unsure = doubts(record, now, comparison, findings, unfinished)
    if findings.failed:
        verdict = Verdict.REGRESSED
    elif unsure:
        verdict = Verdict.INCONCLUSIVE
    else:
        verdict = Verdict.PASS if comparison else Verdict.NO_BASELINE
    deselected = set(record.cases) - record.planned if summary.partial else set()
    summary = replace(
        summary,
        verdict=verdict,
        reasons=regressions(findings, pairings) + unsure,
        notes=[note for note in unchecked_limits(record, now, deselected) if note not in unsure],
        checks=findings.checks,
        power=assess(now, pairings, findings.checks, record.gate.alpha),
        budgets=[*findings.budgets, fitness.error_budget(record, record.gate.max_errors)],
        critical=by_behavior(findings.critical, record),
    )
    if comparison:
        summary = replace(
            summary,
            baseline=measure(comparison.before, record.cases, quick=record.scope.quick),
            changes=comparison.changes(),
            setup_changes=comparison.setup_changes(),
        )
    return _explained(summary, record, comparison)


def _ungated(record: Record, baseline: Record | None, now: Axes) -> Summary:
    figures = measure(now, record.cases, quick=record.scope.quick)
    left_out: dict[str, list[str]] = {}
    for cell, why in sorted(record.left_out.items()):
        left_out.setdefault(why, []).append(cell.id)
    return Summary(
        **{field.name: getattr(figures, field.name) for field in fields(figures)},
        verdict=Verdict.INCONCLUSIVE,
        headline="",
        error_groups=fitness.error_groups(record),
        left_out=left_out,
        blind=dict(Counter(sorted(record.blind.values()))),
        suite_cases=len(record.cases),
        partial=fitness.is_selection(record) or record.scope.quick,
        quick=record.scope.quick,
        shard=record.scope.shard,
        stopped=record.stopped,
        cost=dict(sorted(record.cost.items())),
        cache_hits=record.cache_hits,
        reused=record.reused,
        setup=record.setup,
        gate=record.gate,
        source=record.source,
        date=record.date,
        commit=record.commit,
        baseline_source=baseline.source if baseline else "",
    )


def _explained(summary: Summary, record: Record, comparison: Comparison | None) -> Summary:
    return replace(
        summary,
        headline=headline(summary),
        notes=summary.notes + notes(summary, record, comparison),
        next_steps=next_steps(summary, record),
    )
