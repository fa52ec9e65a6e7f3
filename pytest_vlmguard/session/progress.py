"""The run's progress, in pytest's terminal."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack

import pytest
from _pytest.terminal import TerminalReporter

from pytest_vlmguard.core import Outcome, Record
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.session.items import ROOT


class ProgressHooks:
    """Shows a `Progress` in place of the cases' dots.

    Dots would mislead: they come in order, so one slow case holds up all that follow it.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._stack = ExitStack()
        self._screen = -1
        self._is_shown = False
        self.progress = Progress(ROOT)

    def watch(self, record: Record) -> None:
        # While a test runs, pytest captures descriptor 1 itself.
        self._screen = os.dup(1)
        self._stack.callback(os.close, self._screen)
        self.progress.detail = lambda: _tally(record)
        self.progress.column = lambda: self._config.get_terminal_writer().width_of_current_line

    def show(self) -> None:
        self.progress.hidden = False
        if self._screen >= 0 and not self._is_shown:
            self._is_shown = True
            self._reporter.ensure_newline()
            redraw = self._config.option.verbose <= 0
            self._stack.enter_context(self.progress.shown(self._screen, redraw=redraw))

    def hide(self) -> None:
        self.progress.hidden = True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logstart(self, nodeid: str) -> Iterator[None]:
        if not _is_case(nodeid):
            return (yield)
        self.show()  # Under xdist, this is how the controller learns of the first.
        # With no dots to follow it, the name that pytest starts their line with would stand alone.
        reporter = self._reporter
        shows_path, reporter.showfspath = reporter.showfspath, False
        try:
            return (yield)
        finally:
            reporter.showfspath = shows_path

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if _is_case(report.nodeid) and report.when == "call" and not report.failed:
            category = "xfailed" if hasattr(report, "wasxfail") else report.outcome
            return category, "", {"xfailed": "XFAIL"}.get(category, category.upper())
        return None

    @property
    def _reporter(self) -> TerminalReporter:
        reporter: TerminalReporter = self._config.pluginmanager.getplugin("terminalreporter")
        return reporter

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
