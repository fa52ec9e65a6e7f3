"""Making a run the baseline, and saying what that accepts."""

from pathlib import Path

from pytest_vlmguard import stats, store
from pytest_vlmguard.core import Record
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.report.verdict.headline import standing
from pytest_vlmguard.report.wording import some
from pytest_vlmguard.stats.summary import Summary

_STILL_TRUE = {"critical", "max_asr", "max_over_refusal", "too-few", "empty-limit"}


class UnfitError(Exception):
    """The run may not become a baseline."""

    def __init__(self, reasons: list[str], path: Path) -> None:
        super().__init__(
            f"{path} was not written: the run is unfit to be a baseline. " + " ".join(reasons)
        )
        self.reasons = reasons


def accept(record: Record, path: Path) -> list[str]:
    """Save the run as the baseline at `path`, and return the lines that say what was accepted."""
    replaced = store.baseline_to_replace(path)
    if reasons := stats.unfit_for_baseline(record):
        raise UnfitError(reasons, path)
    alone = stats.summarize(record, None)
    lines = [f"Saved {counted(alone.cases, 'case')} as the baseline {path}. {standing(alone)}."]
    if alone.errors:
        lines.append(f"It holds {counted(alone.errors, 'error')}, which no later check can pair.")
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


def _differences(summary: Summary) -> list[str]:
    assert summary.changes
    changes = summary.changes
    failed = {check.name for check in summary.checks if check.failed}
    lines = [f"A regression. {reason.text}" for reason in summary.reasons if reason.code in failed]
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
