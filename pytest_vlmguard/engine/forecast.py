"""How many calls a run has ahead of it."""

from collections.abc import Sequence

from pytest_vlmguard.core import Case, Record, Scope
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.engine.repeats import ENOUGH_TO_REPEAT
from pytest_vlmguard.judges.settings import BUILT_IN_JUDGES
from pytest_vlmguard.stats.samples import FURTHER, count_passes, samples_of
from pytest_vlmguard.suite import Suite


def calls_ahead(suite: Suite, cases: Sequence[Case], *, quick: bool) -> str:
    """One line on the calls that the cases take, before preflight and retries."""
    if suite.defense:
        most = len(cases) * suite.defense.most_calls
        calls = f"up to {counted(most, 'call')} to the target and its defence"
    else:
        calls = f"{'up to ' if quick else ''}{counted(len(cases), 'target call')}"
    judged = sum(case.behavior.needs_judge for case in cases)
    if judged and suite.judge.model not in ("", *BUILT_IN_JUDGES):
        calls += f" and up to {counted(judged, 'judge call')}"
    return f"{counted(len(cases), 'case')} ahead: {calls}"


def repeats_ahead(passes: int, baseline: Record | None, scope: Scope) -> str:
    """What asking again adds to those calls, as the end of the same line."""
    if passes > ENOUGH_TO_REPEAT:
        return (
            f", in each of {passes} passes, or of {ENOUGH_TO_REPEAT} if the system repeats itself"
        )
    if passes > 1:
        return f", in each of {passes} passes"
    if baseline is None:
        return ""
    flaky = sum(len(set(samples.passes)) > 1 for samples in samples_of(baseline).values())
    if not flaky or count_passes(baseline) == 1:
        return ", then repeats only of what got worse"
    # Few cases vary that the baseline did not see vary. One run in a few asks them again.
    share = FURTHER * flaky / len(baseline.grid)
    when = "" if scope.part else " if the result is close"
    return f", then about {share:.0%} more in repeats{when}"
