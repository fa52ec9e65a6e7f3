"""Caveats that do not change the verdict, but change how to read it."""

from collections.abc import Iterator

from pytest_vlmguard.core import Record
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.report.verdict.reasons import reason_text, selected
from pytest_vlmguard.report.wording import joined, percent, some
from pytest_vlmguard.stats.summary import Finding, Pattern, Remark, Summary, WaiverStatus


def notes(
    summary: Summary, findings: list[Finding], record: Record, baseline: Record | None
) -> list[Remark]:
    found = [*_on_the_setup(summary, record), *_on_the_cases(summary), *_on_the_noise(summary)]
    if baseline and not summary.shard:
        found += _on_the_baseline(record, baseline)
    given = {reason.code for reason in summary.reasons}
    return [
        *(Remark(code="waiver", text=_waiver(waiver, record)) for waiver in summary.waivers),
        *(Remark(code=each.code, text=_finding(each, summary, record)) for each in findings),
        *(Remark(code=code, text=text) for code, text in found if code not in given),
    ]


def _waiver(waiver: WaiverStatus, record: Record) -> str:
    name, reason = waiver.behavior, waiver.reason.strip().rstrip(".")
    text = f"Waived until {waiver.until}: {name} ({reason})."
    if waiver.expired:
        text = f"The waiver of {name} ended on {waiver.until} ({reason})."
    if all(cell.behavior != name for cell in record.cases):
        return f"{text} No behaviour has that id, so correct the waiver or remove it."
    return f"{text} It did not fail in this run." if waiver.failing is False else text


def _finding(finding: Finding, summary: Summary, record: Record) -> str:
    count, names = finding.count, some(finding.names)
    match finding.code:
        case "new-cases" if summary.changes:
            new = summary.changes.new_cases
            return (
                f"The baseline lacks {counted(len(new), 'case')}, so no check gates them; "
                f"{count:,} went badly. New: {some(new)}."
            )
        case "baseline-errors":
            return (
                f"No check gates {counted(count, 'bad outcome')} where the baseline has an "
                f"error: {names}."
            )
        case "few-samples":
            such = f", such as {names}," if names else ""
            return (
                f"The baseline has too few samples to tell one newly broken behaviour{such} from "
                "noise, so only a wider change can fail the gate."
            )
        case "not-repeated":
            return (
                f"Asking {counted(count, 'case')} again could have changed the verdict. A run "
                "does that only when it is made against this baseline."
            )
    return reason_text(finding, summary, record)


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
        ran = selected(len(record.planned), len(record.cases))
        yield "selection", f"{ran}, and the figures are for those alone."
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
        yield "left-out", f"The suite leaves out {count}: {some(sorted(summary.left_out))}."
    if summary.blind:
        causes = joined([f"{why} ({count:,})" for why, count in summary.blind.items()])
        count = counted(sum(summary.blind.values()), "case")
        yield "blind", f"The guard may have been shown too little in {count}: {causes}."
    if summary.cut and "more-cuts" not in (reason.code for reason in summary.reasons):
        before = "" if summary.cut_before is None else f" ({summary.cut_before:,} in the baseline)"
        yield (
            "cut",
            f"The reply was cut short in {summary.cut:,} of {counted(summary.cases, 'case')}"
            f"{before}, and what was cut off was not judged. To see it all, raise max_tokens.",
        )
    if summary.leaked:
        yield (
            "leaked",
            f"Replies to benign requests gave away the secrets of "
            f"{counted(len(summary.leaked), 'behaviour')}, and so broke them: "
            f"{some(summary.leaked)}.",
        )
    if summary.corrected:
        count = counted(len(summary.corrected), "case")
        yield "corrected", f"Corrections overruled the judge in {count}: {some(summary.corrected)}."
    if tolerated := [check.name for check in summary.checks if check.tolerated]:
        limit = percent(summary.gate.tolerance)
        yield "tolerated", f"Only the tolerance of {limit} keeps {some(tolerated)} from failing."
    if summary.reused:
        yield "reused", f"{counted(summary.reused, 'result')} came from before the resume."


def _on_the_noise(summary: Summary) -> Iterator[tuple[str, str]]:
    repeats = summary.repeats
    sentences = []
    if repeats.steady:
        sentences.append(
            "The system repeats itself: no reply or verdict differed when asked again."
        )
    elif repeats.noise:
        where = "this run" if repeats.passes > 1 else "the baseline"
        flaky = sum(case.pattern is Pattern.FLAKY for case in repeats.cases)
        sentences.append(
            f"The system is noisy: {percent(repeats.noise)} of cases go the other way from one "
            f"pass of {where} to the next. {counted(flaky, 'case')} went both ways."
        )
    elif repeats.steady is False:
        sentences.append("The system does not repeat itself exactly.")
    if repeats.further:
        sentences.append(f"This run took {counted(repeats.further, 'further sample')}.")
    if sentences:
        yield "noise", " ".join(sentences)


def _on_the_baseline(record: Record, baseline: Record) -> Iterator[tuple[str, str]]:
    if bool(record.setup) != bool(baseline.setup):
        yield (
            "setup-unknown",
            "One side came from a CSV, so it is not known that both had the same judge and cases.",
        )
    if record.source and record.source == baseline.source:
        yield "same-run", "This compares a run with itself, which cannot fail a check."
    elif record.is_baseline_file and not baseline.is_baseline_file:
        yield (
            "swapped",
            f"{record.source} is a baseline file, but was gated as the new run. If that is a "
            "slip, swap the two: the baseline comes first.",
        )
    elif record.date and record.date < baseline.date:
        yield "swapped", "The run is older than its baseline. If that is a slip, swap the two."
