"""Making a run the baseline, and saying what that accepts."""

from collections.abc import Collection
from pathlib import Path

from pytest_vlmguard import stats, store
from pytest_vlmguard.core import Record
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.engine.accept_only import why_not, with_behaviors
from pytest_vlmguard.report.verdict.headline import standing
from pytest_vlmguard.report.wording import some
from pytest_vlmguard.stats.summary import Summary
from pytest_vlmguard.stats.unread import with_unread_as_safe

_STILL_TRUE = {
    "critical",
    "max_asr",
    "max_over_refusal",
    "too-few",
    "empty-limit",
    "waiver-expired",
}
_UNSEEN = {"judge-changed", "attacks-revised", "more-cuts"}
"""These keep the comparison from showing what else is being accepted."""


class UnfitError(Exception):
    """The run may not become a baseline."""

    def __init__(self, reasons: list[str], path: Path) -> None:
        super().__init__(
            f"{path} was not written: the run is unfit to be a baseline. " + " ".join(reasons)
        )
        self.reasons = reasons


def accept(record: Record, path: Path, only: Collection[str] = ()) -> list[str]:
    """Save the run as the baseline at `path`, and return the lines that say what was accepted.

    With `only`, those behaviours alone are taken from the run.
    """
    replaced = store.load_baseline(path) if only else store.baseline_to_replace(path)
    record = with_unread_as_safe(record)
    if only and replaced:
        if reasons := why_not(record, replaced, only):
            raise UnfitError(reasons, path)
        record = with_behaviors(record, replaced, only)
    elif reasons := stats.unfit_for_baseline(record):
        raise UnfitError(reasons, path)
    lines = _describe(record, path)
    if replaced:
        accepted = _differences(stats.summarize(record, replaced))
        lines.append(
            "This accepts:" if accepted else "No judged outcome differs from the one before."
        )
        lines += [f"  - {line}" for line in accepted]
    repeat = stats.summarize(record, record)
    if lasting := [reason.text for reason in repeat.reasons if reason.code in _STILL_TRUE]:
        lines.append("Even an unchanged run will fail the gate:")
        lines += [f"  - {line}" for line in lasting]
    store.save_baseline(record, path)
    return [printable(line) for line in lines]


def _describe(record: Record, path: Path) -> list[str]:
    alone = stats.summarize(record, None)
    lines = [f"Saved {counted(alone.cases, 'case')} as the baseline {path}. {standing(alone)}."]
    passes = alone.repeats.passes
    once = sum(passes == 1 or cell not in record.repeats for cell in record.grid)
    if not once:
        steady = ", because the system repeats itself" if alone.repeats.steady else ""
        lines.append(f"It has {passes} samples of each{steady}.")
    elif record.setup and record.gate.samples > 1 and (passes == 1 or record.varies):
        lines.append(
            f"It has one sample of {counted(once, 'case')}, which on a noisy system cannot show "
            f"a single new break. --vlm-save-baseline takes {record.gate.samples} of each."
        )
    if alone.errors:
        lines.append(f"It holds {counted(alone.errors, 'error')}, which no later check can pair.")
    return lines


def _differences(summary: Summary) -> list[str]:
    assert summary.changes
    changes = summary.changes
    failed = {check.name for check in summary.checks if check.failed}
    lines = [f"A regression. {reason.text}" for reason in summary.reasons if reason.code in failed]
    lines += [reason.text for reason in summary.reasons if reason.code in _UNSEEN]
    for what, behaviors in {
        "newly broken": changes.newly_broken,
        "broken by other attacks too": changes.widened,
        "newly refused": changes.newly_refused,
        "fixed": changes.fixed,
        "no longer broken by some attack": changes.narrowed,
        "newly answered": changes.newly_answered,
    }.items():
        if behaviors:
            names = some(sorted(change.behavior for change in behaviors))
            lines.append(f"{counted(len(behaviors), 'behaviour')} {what}: {names}")
    for what, cases in {
        "removed": changes.removed_cases,
        "changed": changes.changed_cases,
        "added": changes.new_cases,
    }.items():
        if cases:
            lines.append(f"{counted(len(cases), 'case')} {what}: {some(cases)}")
    lines += [
        note.text for note in summary.notes if note.code in ("baseline-errors", "setup-unknown")
    ]
    lines += [f"{each.key}: {each.before!r} -> {each.now!r}" for each in summary.setup_changes]
    return lines
