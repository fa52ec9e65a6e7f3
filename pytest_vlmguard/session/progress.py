"""A live line on how far the run has come."""

import os
import threading
from collections import Counter
from datetime import timedelta
from time import monotonic

import pytest

from pytest_vlmguard.core import Outcome
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.engine.background import Background
from pytest_vlmguard.session.items import ROOT

_REDRAW_SECONDS = 0.25
_LOG_SECONDS = 30.0
_ERASE = "\x1b[K"


class Progress:
    """On a terminal it replaces the cases' dots; in a log it adds a line now and then.

    Dots alone would mislead: they come in order, so one slow case holds up all that follow it.
    """

    def __init__(self, background: Background, *, verbose: bool) -> None:
        # While a test runs, pytest captures descriptor 1 itself.
        self._screen = os.dup(1)
        self._background = background
        self._live = os.isatty(self._screen) and not verbose
        self._total = background.left
        self._started: float | None = None
        self._showing = False
        self._lock = threading.Lock()
        self._ended = threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        with self._lock:
            self._showing = _is_case(nodeid)
            if self._showing and self._started is None:
                self._started = monotonic()

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if self._live and _is_case(report.nodeid) and report.when == "call" and not report.failed:
            category = "xfailed" if hasattr(report, "wasxfail") else report.outcome
            return category, "", {"xfailed": "XFAIL"}.get(category, category.upper())
        return None

    def end(self) -> None:
        self._ended.set()
        with self._lock:
            if self._live and self._showing:
                self._write(f"\r{self._line()}{_ERASE}\n")
            self._showing = False
            os.close(self._screen)

    def _tick(self) -> None:
        while not self._ended.wait(_REDRAW_SECONDS if self._live else _LOG_SECONDS):
            with self._lock:
                if self._showing:
                    line = self._line()
                    self._write(f"\r{line}{_ERASE}" if self._live else f"\n{line}\n")

    def _write(self, text: str) -> None:
        os.write(self._screen, text.encode())

    def _line(self) -> str:
        left = self._background.left
        done = self._total - left
        # The copy is one step, so the engine's thread cannot change the grid under the count.
        grid = self._background.run.record.grid.copy()
        bad = Counter(cell.benign for cell, outcome in grid.items() if outcome.is_bad(cell))
        errors = sum(outcome is Outcome.ERROR for outcome in grid.values())
        line = (
            f"{ROOT} {done:,}/{self._total:,}: {bad[False]:,} harmful, {bad[True]:,} refused, "
            f"{counted(errors, 'error')}"
        )
        if done and left and self._started:
            seconds = round((monotonic() - self._started) * left / done)
            line += f", {timedelta(seconds=seconds)} left"
        return line


def _is_case(nodeid: str) -> bool:
    return nodeid.startswith(f"{ROOT}::") and nodeid.endswith("]")
