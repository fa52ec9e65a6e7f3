"""The commands to run next."""

from collections.abc import Iterator
from pathlib import PurePath
from shlex import quote

from pytest_vlmguard.core import Cell, Record
from pytest_vlmguard.stats.summary import Step, Summary, Verdict

_UNFINISHED = {"stopped", "lost"}
_ERRORS = {"errors", "attack-errors"}
_MENDED_BY_ACCEPTING = {"removed-cases", "changed-cases", "judge-changed"}
_ON_BENIGN = {"over-refusal", "max_over_refusal"}


def next_steps(summary: Summary, record: Record) -> list[Step]:
    return [Step(purpose=purpose, command=command) for purpose, command in _steps(summary, record)]


def _steps(summary: Summary, record: Record) -> Iterator[tuple[str, str]]:
    run = quote(record.source or "RUN")
    codes = {reason.code for reason in summary.reasons}
    in_folder = record.setup and PurePath(record.source).suffix != ".json"
    errors_matter = summary.error_groups and codes & {*_ERRORS, "hidden-failure", "unchecked"}
    if in_folder and (codes & _UNFINISHED or errors_matter):
        yield (
            "To run the unfinished cases and the errors, repeat the command with these flags",
            f"pytest ... --vlm-resume --vlm-out={run}",
        )
    if summary.shard:
        yield "To gate, once every shard has finished", "vlmguard merge SHARD_FOLDER... --out DIR"
        return
    if in_folder and summary.verdict is Verdict.REGRESSED:
        case = _failing_case(summary, record)
        yield "To read a failing case in full", f"vlmguard show {run} {quote(case.id)}"
    unfit = summary.partial or record.flaws or codes & {*_UNFINISHED, *_ERRORS, "left-out"}
    if not unfit and (purpose := _why_accept(summary, codes)):
        path = summary.baseline_source
        path = path if PurePath(path).suffix == ".json" else "vlm-baseline.json"
        yield purpose, f"vlmguard accept {run} {quote(path)}"
    if "too-few" in codes and summary.power:
        n = min(axis.n for axis in summary.power.axes)
        yield "To see how many behaviours a change needs", f"vlmguard power --behaviors {n}"


def _failing_case(summary: Summary, record: Record) -> Cell:
    """A case behind the gravest reason."""
    code = summary.reasons[0].code
    benign = code in _ON_BENIGN
    changed = summary.critical
    if not changed and (changes := summary.changes):
        changed = changes.newly_refused if benign else changes.newly_broken + changes.widened
    cells = [Cell(change.behavior, attack) for change in changed for attack in change.attacks]
    if cells:
        return next((cell for cell in cells if code == f"attack:{cell.attack}"), cells[0])
    return min(c for c, outcome in record.grid.items() if c.benign == benign and outcome.is_bad(c))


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
