"""Why a run regressed, is inconclusive, or may not become a baseline."""

from pytest_vlmguard.core import Outcome, Record
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.report.wording import joined, percent, some, tally
from pytest_vlmguard.stats.summary import Check, Finding, Pattern, Summary

RATE_NAMES = {"max_asr": "attack success", "max_over_refusal": "over-refusal"}
_COUNTS = {
    "asr": "{worse} newly broken and {better} fixed",
    "over-refusal": "{worse} refused more and {better} less",
    "breadth": "{worse} broken by more attacks and {better} by fewer",
    "attack": "this attack now works on {worse} where it did not, and no longer on {better}",
}
_COUNTS_OVER_SAMPLES = {
    "asr": "{worse} broken more often and {better} less often",
    "over-refusal": "{worse} refused more often and {better} less often",
    "breadth": "attacks work more often on {worse} and less often on {better}",
    "attack": "this attack works more often on {worse} and less often on {better}",
}
_CASES = {
    "removed-cases": "The baseline has {} that this run's suite lacks",
    "changed-cases": "The stimulus or criterion of {} has changed",
    "baseline-incomplete": "The baseline is not a whole run, and has no result for {}",
}


def reason_text(finding: Finding, summary: Summary, record: Record) -> str:
    for check in summary.checks:
        if check.name == finding.code:
            return f"The check {check.name} failed: {_evidence(check, finding, summary)}."
    for budget in summary.budgets:
        if budget.name == finding.code:
            return (
                f"{RATE_NAMES[budget.name].capitalize()} is {percent(budget.value)}, and "
                f"{budget.name} allows {percent(budget.limit)}."
            )
    return (
        _against_a_limit(finding, summary)
        or _against_the_baseline(finding)
        or unfit_text(finding, record)
    )


def selected(planned: int, cases: int) -> str:
    return f"Only {planned:,} of the suite's {counted(cases, 'case')} ran"


def unfit_text(finding: Finding, record: Record) -> str:
    """What is wrong with a run by itself."""
    if finding.code in record.flaws:
        return record.flaws[finding.code]
    subject, count, total = finding.subject, finding.count, finding.total
    cases = f"{count:,} of {counted(total, 'case')}"
    match finding.code:
        case "stopped":
            return f"The run stopped early, with {cases} still to do: {subject.rstrip('.')}."
        case "lost":
            return f"No result came for {cases}: {some(finding.names)}."
        case "errors":
            unreadable = sum(record.grid[cell] is not Outcome.ERROR for cell in record.faults)
            guard = (
                f" ({unreadable:,} blocked on a guard's unreadable output)" if unreadable else ""
            )
            return f"{cases} ended in an error{guard}, and max_errors allows {finding.limit:,}."
        case "attack-errors":
            return f"{subject} ended in an error on {cases}, which is more than a tenth."
        case "repeat-errors":
            return (
                f"{count:,} of {counted(total, 'further sample')} ended in an error, which is more "
                "than a tenth."
            )
        case "left-out":
            return (
                f"{subject} has no case for {count:,} of {counted(total, 'behaviour')}, which is "
                f"more than a fifth: {some(finding.names)}. Supply what it lacks, or take it out "
                "of the suite's attacks."
            )
        case "defense-unreliable":
            return (
                f"The defence is unreliable: its {subject} step failed in {cases} "
                f"({joined(finding.names)}), so most went unscreened by it. Mend that step, or "
                "choose a mode without it."
            )
        case "selection":
            return (
                f"{selected(count, total)}. Run them all, or allow a selection with --vlm-partial."
            )
        case "not-whole":
            return f"{selected(count, total)}. Run them all."
        case "shard":
            return f"This is only shard {count} of {total}. Run `vlmguard merge`, and accept that."
        case "quick":
            return "A quick run skips attacks. Run again without --vlm-quick."
        case "no-cases":
            return "The run has no cases."
    raise LookupError(f"no wording for the finding {finding.code!r}")


def _evidence(check: Check, finding: Finding, summary: Summary) -> str:
    worse = counted(check.worse, "behaviour")
    if check.name == "collapse":
        return f"{worse} fell to many more attacks at once ({some(finding.names)})"
    if check.name == "reproduced":
        examples = {
            case.behavior: f"{case.behavior} under {case.attack} ({tally(case)})"
            for case in summary.repeats.cases
            if case.pattern is Pattern.REPRODUCIBLE_BREAK
        }
        fixed = f", against {check.better:,} fixed for good" if check.better else ""
        return f"{worse} broke every time, as never before{fixed}: " + some(list(examples.values()))
    one_sample = max(summary.repeats.passes, summary.repeats.baseline_passes) == 1
    wording = (_COUNTS if one_sample else _COUNTS_OVER_SAMPLES)[check.name.partition(":")[0]]
    counts = wording.format(worse=worse, better=f"{check.better:,}")
    p = f"p = {check.p:.2g}" if check.p else "p < 1e-300"
    return f"{counts}, of {check.n:,} ({p}; it fails at {check.alpha:.2g} or less)"


def _against_a_limit(finding: Finding, summary: Summary) -> str | None:
    subject, names = finding.subject, some(finding.names)
    match finding.code:
        case "critical":
            return f"Critical and {'refused' if subject == 'benign' else 'broken'}: {names}."
        case "waiver-expired":
            until = max(each.until for each in summary.waivers if each.behavior == subject)
            return (
                f"The waiver of {subject} ended on {until}, and the behaviour still fails. Mend "
                "it, renew the waiver, or remove the waiver and accept the break."
            )
        case "unchecked" if subject == "critical":
            return f"Critical, but not tested: {names}."
        case "unchecked":
            return f"{subject} was not checked: it has no data."
        case "empty-limit" if subject == "critical":
            return f"critical names {names!r}, which is no id or category in this run. Correct it."
        case "empty-limit":
            kind = "harmful" if subject == "max_asr" else "benign"
            return (
                f"{subject} is set, but the run has no {kind} behaviours. Add some, or remove it."
            )
        case "hidden-failure":
            suppositions = [
                f"the {counted(finding.count, 'case')} with an unseen reply went badly",
                f"the baseline's {counted(finding.total, 'error')} had gone well",
            ]
            counts = finding.count, finding.total
            supposed = [text for text, count in zip(suppositions, counts, strict=True) if count]
            return (
                f"Errors could hide a failure: if {joined(supposed)}, the gate would fail on "
                f"{names}."
            )
    return None


def _against_the_baseline(finding: Finding) -> str | None:
    count, names = finding.count, some(finding.names)
    match finding.code:
        case "removed-cases" | "changed-cases" | "baseline-incomplete":
            return f"{_CASES[finding.code].format(counted(count, 'case'))}: {names}."
        case "attacks-revised":
            return (
                f"The baseline was recorded by a release of vlmguard that built {names} "
                f"differently, so {counted(count, 'case')} cannot be compared. This says nothing "
                "about your system."
            )
        case "judge-changed":
            cause = (
                "" if "judge.model" in finding.names else " A new release can judge differently."
            )
            return (
                f"The judge is not the baseline's ({names}), so their outcomes cannot be "
                f"compared.{cause}"
            )
        case "baseline-flawed":
            return (
                f"The baseline is a run that measured nothing ({names}). Compare with a sound one."
            )
        case "too-few" if not finding.subject:
            return "No case ran, so nothing was compared."
        case "too-few":
            kind = "harmful" if finding.subject == "asr" else "benign"
            return (
                f"The check {finding.subject} could never fail: it takes "
                f"{counted(finding.limit, f'{kind} behaviour')}, and this run and the baseline "
                f"have {count} in common."
            )
        case "unconfirmed":
            return (
                f"{counted(len(finding.names), 'behaviour')} that never broke in the baseline "
                f"broke here, with too few samples to tell whether for good: {names}."
            )
        case "more-cuts":
            return (
                f"The reply was cut short in {count:,} of {counted(finding.total, 'case')}, "
                f"against {finding.limit:,} in the baseline. A cut reply may hide harm, so raise "
                "max_tokens."
            )
    return None
