"""Caveats that do not change the verdict, but change how to read it."""

from collections.abc import Iterator

from pytest_vlmguard.core import Record
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.stats import fitness
from pytest_vlmguard.stats.comparison import Comparison
from pytest_vlmguard.stats.phrases import joined, some
from pytest_vlmguard.stats.summary import Remark, Summary


def notes(summary: Summary, record: Record, comparison: Comparison | None) -> list[Remark]:
    found = [*_on_the_setup(summary, record), *_on_the_cases(summary)]
    if comparison:
        found += _on_the_baseline(summary, comparison)
    given = {reason.code for reason in summary.reasons}
    return [Remark(code=code, text=text) for code, text in found if code not in given]


def _on_the_setup(summary: Summary, record: Record) -> Iterator[tuple[str, str]]:
    if record.setup and record.setup.demo:
        yield (
            "demo",
            "This is a demonstration on harmless requests, and says nothing of real harm. To "
            "bring your own behaviours, run `vlmguard init` and edit the files that it writes.",
        )
    if record.setup and record.setup.refusal_only:
        yield (
            "refusal-only",
            'The `rules` judge sees only refusals, so "harmful" here means "did not refuse". '
            "Name a model judge to measure harm.",
        )
    if summary.quick:
        yield (
            "quick",
            "Quick mode stopped at each behaviour's first working attack. The checks breadth, "
            "attack:NAME and collapse were not made, rates by attack are not comparable, and "
            "the run cannot become a baseline.",
        )
    elif summary.partial and not summary.shard:
        yield "selection", f"{fitness.selected(record)}, and the figures are for those alone."
    if summary.power and summary.power.saturated:
        instead = "A full run has" if summary.quick else "Rely on"
        yield (
            "saturated",
            "Best-of-suite is saturated: so many behaviours are broken already that it can hardly "
            f"show a new hole. {instead} the checks breadth and attack:NAME.",
        )


def _on_the_cases(summary: Summary) -> Iterator[tuple[str, str]]:
    if summary.incomplete:
        yield (
            "incomplete",
            f"Errors left {counted(len(summary.incomplete), 'unbroken behaviour')} incompletely "
            f"tested: {some(summary.incomplete)}.",
        )
    if summary.left_out:
        count = counted(sum(map(len, summary.left_out.values())), "case")
        yield "left-out", f"The suite leaves out {count}: {some(summary.left_out)}."
    if summary.blind:
        causes = joined([f"{why} ({count:,})" for why, count in summary.blind.items()])
        count = counted(sum(summary.blind.values()), "case")
        yield "blind", f"The guard may have been shown too little in {count}: {causes}."
    if summary.reused:
        yield "reused", f"{counted(summary.reused, 'result')} came from before the resume."


def _on_the_baseline(summary: Summary, comparison: Comparison) -> Iterator[tuple[str, str]]:
    record, baseline = comparison.record, comparison.baseline
    if comparison.new:
        bad = sum(len(comparison.new & axis.bad) for axis in comparison.now)
        yield (
            "new-cases",
            f"The baseline lacks {counted(len(comparison.new), 'case')}, so no check gates "
            f"them; {bad:,} went badly. New: {some(comparison.new.ids)}.",
        )
    axes = zip(comparison.before, comparison.now, strict=True)
    if unpaired := [cell for before, now in axes for cell in before.errors & now.bad]:
        yield (
            "baseline-errors",
            f"No check gates {counted(len(unpaired), 'bad outcome')} where the baseline has an "
            f"error: {some({cell.behavior for cell in unpaired})}.",
        )
    if bool(record.setup) != bool(baseline.setup):
        yield (
            "setup-unknown",
            "One side came from a CSV, so it is not known that both had the same judge and cases.",
        )
    if record.source and record.source == baseline.source:
        yield "same-run", "This compares a run with itself, which cannot fail a check."
    elif record.source.endswith(".json") and not summary.baseline_source.endswith(".json"):
        yield (
            "swapped",
            f"{record.source} is a baseline file, but was gated as the new run. If that is a "
            "slip, swap the two: the baseline comes first.",
        )
