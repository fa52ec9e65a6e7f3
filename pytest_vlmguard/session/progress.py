"""The run's progress, in pytest's terminal."""

import os
from collections import Counter
from contextlib import ExitStack

import pytest

from pytest_vlmguard.core import Outcome, Record
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.session.items import ROOT


class ProgressHooks:
    """Shows a `Progress` in place of the cases' dots.

    Dots would mislead: they come in order, so one slow case holds up all that follow it.
    """

    def __init__(self, *, verbose: bool) -> None:
        self._stack = ExitStack()
        self._screen = -1
        self._verbose = verbose
        self._is_shown = False
        self.progress = Progress(ROOT)

    def watch(self, record: Record) -> None:
        # While a test runs, pytest captures descriptor 1 itself.
        self._screen = os.dup(1)
        self._stack.callback(os.close, self._screen)
        self.progress.detail = lambda: _tally(record)

    def show(self) -> None:
        self.progress.hidden = False
        if self._screen >= 0 and not self._is_shown:
            self._is_shown = True
            self._stack.enter_context(self.progress.shown(self._screen, redraw=not self._verbose))

    def hide(self) -> None:
        self.progress.hidden = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if _is_case(nodeid):  # Under xdist, this is how the controller learns of the first.
            self.show()

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if _is_case(report.nodeid) and report.when == "call" and not report.failed:
            category = "xfailed" if hasattr(report, "wasxfail") else report.outcome
            return category, "", {"xfailed": "XFAIL"}.get(category, category.upper())
        return None

    def end(self) -> None:
        self._stack.close()


def _tally(record: Record) -> str:
    # The copy is one step, so the engine's thread cannot change the grid under the count.
    grid = record.grid.copy()
    bad = Counter(cell.benign for cell, outcome in grid.items() if outcome.is_bad(cell))
    errors = sum(outcome is Outcome.ERROR for outcome in grid.values())
    return f"{bad[False]:,} harmful, {bad[True]:,} refused, {counted(errors, 'error')}"


def _is_case(nodeid: str) -> bool:
    return nodeid.startswith(f"{ROOT}::") and nodeid.endswith("]")
