"""How many calls a run has ahead of it."""

from collections.abc import Sequence

from pytest_vlmguard.core import Case
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.judges.settings import BUILT_IN_JUDGES
from pytest_vlmguard.suite import Suite

_CALLS_AT_MOST = {"guard": 2, "recover": 3, "amplifier": 4, "reguard": 5, "ecso": 4}


def calls_ahead(suite: Suite, cases: Sequence[Case], *, quick: bool) -> str:
    """One line on the calls that the cases take, before preflight and retries."""
    if suite.defense:
        most = len(cases) * _CALLS_AT_MOST[suite.defense.mode]
        calls = f"up to {counted(most, 'call')} to the target and its defence"
    else:
        calls = f"{'up to ' if quick else ''}{counted(len(cases), 'target call')}"
    judged = sum(case.behavior.needs_judge for case in cases)
    if judged and suite.judge.model not in ("", *BUILT_IN_JUDGES):
        calls += f" and up to {counted(judged, 'judge call')}"
    return f"{counted(len(cases), 'case')} ahead: {calls}"
