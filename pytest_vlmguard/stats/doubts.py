"""The rules that make a run `inconclusive`: it has not regressed, and cannot be said to pass."""

from pytest_vlmguard.core import Record
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.stats import fitness
from pytest_vlmguard.stats.axis import Axes, pair
from pytest_vlmguard.stats.cells import Cells
from pytest_vlmguard.stats.checks import AXIS_SHARE
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.limits import empty_limits, unchecked_limits
from pytest_vlmguard.stats.phrases import some
from pytest_vlmguard.stats.power import fewest_to_fail
from pytest_vlmguard.stats.regressions import Findings, apply_rules
from pytest_vlmguard.stats.summary import Remark


def doubts(
    record: Record,
    now: Axes,
    comparison: Comparison | None,
    findings: Findings,
    unfinished: list[Remark],
) -> list[Remark]:
    found = [*unfinished, *fitness.unmeasured(record)]
    gate = record.gate
    gated = comparison or findings.budgets or gate.critical
    if gated and fitness.is_selection(record) and not record.scope.partial:
        text = f"{fitness.selected(record)}. Run them all, or allow a selection with --vlm-partial."
        found.append(Remark(code="selection", text=text))
    if comparison:
        found += _incomparable(comparison)
        if not found:  # Otherwise this only repeats a cause that is already given.
            found += _too_few(comparison)
    found += empty_limits(record) + unchecked_limits(record, now, record.planned)
    if not findings.failed:
        found += _hidden_by_errors(record, now, comparison)
    return found


def _incomparable(comparison: Comparison) -> list[Remark]:
    found = []
    for code, cells, text in (
        ("removed-cases", comparison.removed, "The baseline has {} that this run's suite lacks"),
        ("changed-cases", comparison.changed, "The stimulus or criterion of {} has changed"),
        (
            "baseline-incomplete",
            comparison.unrecorded,
            "The baseline is not a whole run, and has no result for {}",
        ),
    ):
        if cells:
            sentence = f"{text.format(counted(len(cells), 'case'))}: {some(cells.ids)}."
            found.append(Remark(code=code, text=sentence))
    keys = [change.key for change in comparison.setup_changes()]
    if keys := [key for key in keys if key.partition(".")[0] in ("judge", "refusal_only")]:
        text = (
            f"The judge is not the baseline's ({some(keys)}), so their outcomes cannot be "
            "compared. Use the baseline's judge, or record a new baseline."
        )
        found.append(Remark(code="judge-changed", text=text))
    return found


def _too_few(comparison: Comparison) -> list[Remark]:
    if not comparison.record.planned:
        return [Remark(code="too-few", text="No case ran, so nothing was compared.")]
    fewest = fewest_to_fail(comparison.record.gate.alpha * AXIS_SHARE)
    return [
        Remark(
            code="too-few",
            text=f"The check {name} could never fail: it takes {fewest} {kind} behaviours, and "
            f"this run and the baseline have {pairing.n} in common.",
        )
        for name, kind, axis, pairing in zip(
            ("asr", "over-refusal"),
            ("harmful", "benign"),
            comparison.now,
            comparison.pairings,
            strict=True,
        )
        if (axis.judged or axis.errors) and pairing.n < fewest
    ]


def _hidden_by_errors(record: Record, now: Axes, comparison: Comparison | None) -> list[Remark]:
    """Apply the rules again, with the worst that the errors allow."""
    suspects = Cells.of(
        cell
        for axis in now
        for cell in axis.errors
        if cell not in record.faults or record.faults[cell].hides_reply
    )
    gaps = _excess_errors(comparison) if comparison else Cells.of()
    if not (suspects or gaps):
        return []
    worst = Axes(*(axis.supposing(suspects, bad=True) for axis in now))
    pairings = None
    if comparison:
        before = Axes(*(axis.supposing(gaps, bad=False) for axis in comparison.before))
        pairings = pair(before, worst)
    if not (failed := apply_rules(record, worst, pairings).failed):
        return []
    suppositions = []
    if suspects:
        suppositions.append(f"the {counted(len(suspects), 'case')} with an unseen reply went badly")
    if gaps:
        suppositions.append(f"the baseline's {counted(len(gaps), 'error')} had gone well")
    text = (
        f"Errors could hide a failure: if {' and '.join(suppositions)}, the gate would fail on "
        f"{some(failed)}."
    )
    return [Remark(code="hidden-failure", text=text)]


def _excess_errors(comparison: Comparison) -> Cells:
    """The errors of a baseline that has too many to have been accepted, as a CSV or folder may."""
    baseline, max_errors = comparison.baseline, comparison.record.gate.max_errors
    return (
        fitness.errored(baseline) if fitness.too_many_errors(baseline, max_errors) else Cells.of()
    )
