"""The commands to run next."""

from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from pytest_vlmguard.core import Cell, GateSettings, Record
from pytest_vlmguard.stats.completeness import unfit
from pytest_vlmguard.stats.leaks import asked_for, leaks_in, with_leaks
from pytest_vlmguard.stats.limits import went_badly
from pytest_vlmguard.stats.summary import Pattern, Step, Summary, Verdict

RESUME = "pytest ... --vlm-resume"
_UNFINISHED = {"stopped", "lost"}
_ERRORS = {"errors", "attack-errors", "repeat-errors"}
_MENDED_BY_ACCEPTING = {"removed-cases", "changed-cases", "more-cuts"}
_MEASURED_OTHERWISE = {"judge-changed", "attacks-revised"}
"""To accept such a run would also accept, unseen, whatever had got worse since the baseline."""
_OF_THE_JUDGE = {"judge-probe", "judge-cache"}
_ON_BENIGN = {"over-refusal", "max_over_refusal"}
_ON_ATTACKS = {"asr", "breadth", "attack"}
_FEW = 5
_RECORD = "pytest ... --vlm-save-baseline"


def next_steps(summary: Summary, record: Record, baseline: Record | None) -> list[Step]:
    steps = _steps(summary, record, baseline)
    return [Step(purpose=purpose, command=command) for purpose, command in steps]


def _steps(summary: Summary, record: Record, baseline: Record | None) -> Iterator[tuple[str, str]]:
    run = _path(record.source or "RUN")
    codes = {reason.code for reason in summary.reasons}
    notes = {note.code for note in summary.notes}
    in_folder = _is_folder(record)
    errors_matter = codes & {*_ERRORS, "hidden-failure", "unchecked"} and (
        summary.error_groups or record.repeat_faults
    )
    if in_folder and record.flaws and record.flaws.keys() <= _OF_THE_JUDGE:
        against = f" --baseline {_path(summary.baseline_source)}" if summary.baseline_source else ""
        purpose = "Once the judge is mended, to judge the same replies again"
        yield purpose, f"vlmguard rejudge {run} --out rejudged{against}"
    if in_folder and not record.flaws and (codes & _UNFINISHED or errors_matter):
        yield (
            "To run the unfinished cases and the errors, repeat the command with these flags",
            f"{RESUME} --vlm-out={run}",
        )
    if summary.shard:
        yield "To gate, once every shard has finished", "vlmguard merge SHARD_FOLDER... --out DIR"
        return
    if in_folder and summary.verdict is Verdict.REGRESSED:
        case = _failing_case(summary, with_leaks(record))
        case = asked_for(leaks_in(record)).get(case, case)
        yield "To read a failing case in full", f"vlmguard show {run} {quote(case.id)}"
    path = _path(baseline.source if baseline and baseline.is_baseline_file else "vlm-baseline.json")
    if baseline and codes & _MEASURED_OTHERWISE:
        # Format 1 stored no paths of images, so no judge can be shown those of its replies.
        lacks_images = any(c.key == "judge.images" and not c.before for c in summary.setup_changes)
        can_rejudge = "attacks-revised" not in codes and not lacks_images
        yield from _renewing(baseline, path, rejudge=can_rejudge)
    elif (broken := _few_breaks(summary)) and baseline and baseline.is_baseline_file:
        only = " ".join(map(quote, broken))
        yield "If that is intended, accept it alone", f"vlmguard accept {run} {path} --only {only}"
    elif not unfit(record) and (purpose := _why_accept(summary, codes)):
        if in_folder and summary.repeats.passes == 1 < record.gate.samples:
            purpose += f" (of one sample; --vlm-save-baseline takes {record.gate.samples})"
        yield purpose, f"vlmguard accept {run} {path}"
    if in_folder and "unconfirmed" in codes:
        yield "To ask those cases again", f"pytest ... --vlm-baseline={path}"
    if "few-samples" in notes:
        samples = max(record.gate.samples, GateSettings().samples)
        yield (
            "To add samples, record the baseline again from the system that it describes",
            f"{_RECORD} --vlm-samples={samples}",
        )
    if "too-few" in codes and summary.power:
        n = min(axis.n for axis in summary.power.axes)
        yield "To see how many behaviours a change needs", f"vlmguard power --behaviors {n}"


def _path(source: str) -> str:
    """From the current folder, so that a command that CI printed also works in a clone."""
    path, here = Path(source), Path.cwd()
    return quote(str(path.relative_to(here)) if path.is_relative_to(here) else source)


def _is_folder(record: Record) -> bool:
    return bool(record.setup) and not record.is_baseline_file


def _few_breaks(summary: Summary) -> list[str]:
    """The reproducible breaks, if they are few and account for all that failed."""
    broken = {c.behavior for c in summary.repeats.cases if c.pattern is Pattern.REPRODUCIBLE_BREAK}
    codes = {reason.code.partition(":")[0] for reason in summary.reasons}
    if "reproduced" not in codes or len(broken) > _FEW or summary.quick or not summary.changes:
        return []
    worse = {each.behavior for each in (*summary.changes.newly_broken, *summary.changes.widened)}
    explained = {"reproduced", "collapse", *(_ON_ATTACKS if worse <= broken else ())}
    return sorted(broken) if codes <= explained else []


def _renewing(baseline: Record, path: str, *, rejudge: bool) -> Iterator[tuple[str, str]]:
    """How to measure the baseline's own system in the new way."""
    if rejudge:
        old = _path(baseline.source) if _is_folder(baseline) and baseline.source else "BASELINE_RUN"
        yield (
            "To judge the baseline's own replies with this judge, from the folder of its run",
            f"vlmguard rejudge {old} --out rejudged && vlmguard accept rejudged {path}",
        )
    start = "Without that folder, record" if rejudge else "Record"
    yield f"{start} the baseline again, from the system that it describes", _RECORD


def _failing_case(summary: Summary, record: Record) -> Cell:
    """A case behind the gravest reason."""
    code = summary.reasons[0].code
    benign = code in _ON_BENIGN
    if summary.critical:
        return Cell(summary.critical[0].behavior, summary.critical[0].attacks[0])
    if code == "waiver-expired":
        name = next(each.behavior for each in summary.waivers if each.expired and each.failing)
        return went_badly(record, sorted(cell for cell in record.grid if cell.behavior == name))[0]
    waived = {waiver.behavior for waiver in summary.waivers if not waiver.expired}
    risen = [
        Cell(case.behavior, case.attack)
        for case in summary.repeats.cases
        if case.bad * case.n_before > case.bad_before * case.n and case.behavior not in waived
    ]
    cells = [cell for cell in risen if cell.benign == benign]
    cells = cells or went_badly(record, sorted(c for c in record.grid if c.benign == benign))
    return next((cell for cell in cells if code == f"attack:{cell.attack}"), cells[0])


def _why_accept(summary: Summary, codes: set[str]) -> str:
    if summary.verdict is Verdict.NO_BASELINE:
        return "To gate later runs against this one, save it and pass --vlm-baseline=PATH"
    if any(check.failed for check in summary.checks) or codes & _MENDED_BY_ACCEPTING:
        return "If the change is intended, make this run the baseline"
    if summary.verdict is Verdict.PASS and any(check.improved for check in summary.checks):
        return "To lock in the gain"
    if codes <= {"too-few"} and summary.changes and summary.changes.new_cases:
        return "To gate the new cases too"
    return ""
