"""The hooks of the process that owns the engine: the only one, or xdist's controller."""

import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from _pytest.terminal import TerminalReporter

from pytest_vlmguard import report
from pytest_vlmguard.core import CallError, Case, Cell, Result, UsageError
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.engine.accept import UnfitError, accept
from pytest_vlmguard.engine.conclusion import add_to_step_summary, conclude
from pytest_vlmguard.engine.forecast import calls_ahead, cost_ahead, repeats_ahead
from pytest_vlmguard.engine.run import Run
from pytest_vlmguard.engine.run_thread import RunThread
from pytest_vlmguard.engine.suite_run import load_gate_baseline, run_folders
from pytest_vlmguard.session.collector import Collector
from pytest_vlmguard.session.flags import Flags
from pytest_vlmguard.session.gate import report_gate
from pytest_vlmguard.session.progress import ProgressHooks
from pytest_vlmguard.session.workers import open_channel
from pytest_vlmguard.stats.summary import Summary, Verdict
from pytest_vlmguard.store import FolderError, NoBaselineError
from pytest_vlmguard.store.folder import REPORT
from pytest_vlmguard.suite import FILE_NAME, load_suite
from pytest_vlmguard.suite.demonstration import demonstration

_COLOURS = {Verdict.PASS: "green", Verdict.REGRESSED: "red", Verdict.INCONCLUSIVE: "yellow"}
_FLAG_ADVICE: dict[type[Exception], str] = {
    FolderError: " (--vlm-out=DIR names a run's folder, and --vlm-resume resumes the run.)",
    NoBaselineError: " To record this run as the baseline, add --vlm-save-baseline.",
}


class Controller:
    def __init__(self, config: pytest.Config, collector: Collector) -> None:
        self._config = config
        self._collector = collector
        self._start = Path.cwd()  # Relative paths start here, wherever a test goes.
        with _as_usage_error():
            self._flags = flags = Flags.read(config)
            self._suite = load_suite(
                flags.suite,
                config.rootpath,
                target=flags.target,
                judge=flags.judge,
                baseline=flags.baseline,
            )
            if flags.samples:
                gate = replace(self._suite.gate, samples=flags.samples)
                self._suite = replace(self._suite, gate=gate)
            self._baseline = load_gate_baseline(self._suite, saving=flags.save_baseline)
            if self._suite.demo and not flags.target:
                self._suite = demonstration(self._suite, self._baseline)
            self._folder, cache = run_folders(config.rootpath, flags.out, resume=flags.resume)
            self._progress = ProgressHooks(config)
            self._run = Run(
                self._suite,
                flags.scope,
                self._folder,
                self._baseline,
                cache=cache,
                progress=self._progress.progress,
                concurrency=flags.concurrency,
                saving=flags.save_baseline,
            )
        self._engine = RunThread(self._run)
        config.add_cleanup(self._folder.close)
        config.add_cleanup(self._engine.close)
        self.suite_cases, self.shard = self._run.cases, flags.scope.shard
        self._plan: list[Case] | None = None
        self._begun = False
        self._summary: Summary | None = None
        self._accepted: list[str] = []

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        """Announce the starter suite before the model loads, in case the user's own was meant."""
        if self._suite.demo:
            self._say(f"No {FILE_NAME} is here, so this runs the starter suite.")

    def plan(self, cells: Sequence[Cell]) -> None:
        if self._plan is None:  # Every worker sends the same plan.
            by_cell = {case.cell: case for case in self.suite_cases}
            self._plan = [by_cell[cell] for cell in cells]

    def wait(self, cell: Cell) -> Result | str:
        answer: Future[Result | str] = Future()
        self._progress.show()
        self._engine.ask(cell, answer.set_result)
        if not self._collector.is_frozen:
            self._collector.freeze()
        return answer.result()

    def wait_until_idle(self) -> None:
        self._engine.wait()
        self._collector.thaw()
        self._progress.hide()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        open_channel(node, self, self._engine.ask)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self._begin()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = self._config.option
        if option.collectonly and self._plan:
            self._announce(self._plan)
        distributed = self._config.pluginmanager.has_plugin("dsession")
        if not distributed and (option.continue_on_collection_errors or not session.testsfailed):
            self._begin()
        try:
            try:
                result = yield
            finally:
                os.chdir(self._start)
            with _as_usage_error():
                self._engine.join()
        except BaseException as error:
            if isinstance(error, pytest.exit.Exception):  # It may ask for 0, with no gate run.
                error.returncode = error.returncode or pytest.ExitCode.INTERRUPTED
            if self._begun:
                self._conclude(interrupted=True)
            raise
        if self._begun:
            self._gate(session, self._conclude(interrupted=False))
        return result

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if self._summary is None:
            return
        verdict, *rest = report.terminal(self._summary)
        terminalreporter.write_sep("=", "vlmguard")
        terminalreporter.line(
            verdict, bold=True, **{_COLOURS.get(self._summary.verdict, "cyan"): True}
        )
        for line in (*rest, "", *self._accepted):
            terminalreporter.line(line)
        terminalreporter.line(printable(f"Report: {self._folder.path / REPORT}"))

    def _begin(self) -> None:
        """Once the selection is known and before any test runs, so that a mistake fails fast."""
        option, flags, plan = self._config.option, self._flags, self._plan or []
        if self._begun or option.collectonly or option.setuponly or not (plan or self._must_gate()):
            return
        with _as_usage_error(), chdir(self._start):
            if flags.scope.partial and not (plan or flags.scope.shard):
                raise UsageError(
                    "No case is selected, so nothing would be gated. Check -k and -m, or leave "
                    "out the --vlm flags."
                )
            if flags.save_baseline and len(plan) < len(self.suite_cases):
                raise UsageError(
                    f"A baseline needs all {len(self.suite_cases):,} cases, and only "
                    f"{len(plan):,} are selected. Leave out -k, -m, --deselect and --lf."
                )
            self._engine.begin(plan, resume=flags.resume, preflight=flags.preflight)
        self._collector.freeze()
        self._begun = True
        self._announce(self._run.ahead)
        if self._config.pluginmanager.has_plugin("terminalreporter"):
            self._progress.watch(self._run.record)
            self._config.pluginmanager.register(self._progress)

    def _must_gate(self) -> bool:
        """Whether selecting no case at all has to be answered for."""
        gate, scope = self._suite.gate, self._flags.scope
        limits = gate.max_asr is not None or gate.max_over_refusal is not None or gate.critical
        return bool(scope.shard or scope.partial or self._suite.baseline or limits)

    def _conclude(self, *, interrupted: bool) -> Summary:
        self._progress.end()
        self._engine.close()
        record = self._run.record
        if interrupted and not record.stopped:
            record.stopped = "interrupted"
        with _as_usage_error():
            self._summary = conclude(record, self._baseline, self._folder, self._suite)
        if self._collector.is_frozen:  # pytest collects twice as it ends.
            self._collector.freeze()
        add_to_step_summary(report.markdown(self._summary))
        return self._summary

    def _gate(self, session: pytest.Session, summary: Summary) -> None:
        failure = report.failure_text(summary) if summary.exit_code else ""
        if self._flags.save_baseline and self._suite.baseline:
            try:
                self._accepted, failure = accept(self._run.record, self._suite.baseline), ""
                self._summary = replace(summary, next_steps=[])  # They lead to this very step.
            except (UnfitError, UsageError) as error:
                failure = printable(str(error))
                self._accepted = [failure]
        report_gate(session, summary, failure)

    def _announce(self, cases: Sequence[Case]) -> None:
        calls = calls_ahead(self._suite, cases, quick=self._flags.scope.quick)
        calls += repeats_ahead(self._run.passes, self._baseline, self._flags.scope)
        calls += cost_ahead(self._suite, cases)
        self._say(*self._suite.notes, calls)

    def _say(self, *lines: str) -> None:
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            for line in lines:
                reporter.write_line(f"vlmguard: {printable(line)}")


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (UsageError, CallError, OSError) as error:
        advice = _FLAG_ADVICE.get(type(error), "")
        raise pytest.UsageError(f"vlmguard: {printable(str(error))}{advice}") from None
