"""One run of a suite under many defences."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pytest_vlmguard import report
from pytest_vlmguard.core import Behavior, CallError, Cell, Cost, Record, Sample
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.core.usage import charged_as
from pytest_vlmguard.defenses import open_defenses
from pytest_vlmguard.defenses.unmasking import has_ocr
from pytest_vlmguard.engine.context import RunContext
from pytest_vlmguard.engine.frontier.case import FrontierCase, FrontierSetup
from pytest_vlmguard.engine.frontier.points import DefenseGrid, Selection
from pytest_vlmguard.engine.runner import Measurement, Runner, StoredRun, nothing_to_resume
from pytest_vlmguard.judges.fidelity import FidelityJudge
from pytest_vlmguard.models.shared import CallCache, call_key
from pytest_vlmguard.report.verdict.frontier import build_frontier, point_of
from pytest_vlmguard.stats.frontier import BUDGETS, UNDEFENDED, Curve, Frontier
from pytest_vlmguard.stats.frontier.build import fidelity_by_attack
from pytest_vlmguard.stats.frontier.curves import Step, cuts
from pytest_vlmguard.store import RunFolder
from pytest_vlmguard.store.frontier import FrontierFolder
from pytest_vlmguard.suite import Suite

_NO_OCR = "The mode `unmask` is left out. For its OCR, run: pip install 'pytest-vlmguard[ocr]'"
_STALE_CACHE = "The judge no longer gives the labels that were cached. Measure again without them."


class FrontierRun:
    """The measuring of a frontier. Building one checks the whole suite and calls nothing."""

    def __init__(
        self,
        suite: Suite,
        selection: Selection,
        folder: FrontierFolder,
        *,
        cache: Path,
        fidelity: bool = False,
        concurrency: int | None = None,
    ) -> None:
        grid = DefenseGrid.of(suite, selection)
        self._context = context = RunContext(suite, cache, concurrency)
        self._folder = folder
        self.cases = context.cases
        self.notes = list(suite.notes)
        if not selection.modes and context.has_images and not has_ocr():
            grid = replace(grid, modes=[mode for mode in grid.modes if mode != "unmask"])
            self.notes.append(_NO_OCR)
        self._fidelity_judge = FidelityJudge(context.judge) if fidelity else None
        parts = open_defenses(suite, grid.defenses().values(), context.target, context.pool.open)
        if fidelity and suite.decoder.model and not parts.decoder:
            parts = replace(parts, decoder=context.pool.open("decoder", suite.decoder))
        self._grid = grid.fitted_to(parts.guards)
        defenses = self._grid.defenses(parts.guards)
        self._pipelines = {name: parts.pipeline(each) for name, each in defenses.items()}
        context.require_ocr_for(self._pipelines.values())
        self._spent: Cost = {}
        guard_calls = CallCache(self._spent, folder.calls, keep_errors=False)
        self._setup = FrontierSetup(parts, defenses, context.judge, guard_calls)
        self._runs: dict[str, StoredRun] = {}
        self._fidelity: dict[Cell, str] = {}
        self._scored: set[str] = set()
        self._unsettled: dict[Cell, CallCache] = {}

    @property
    def names(self) -> list[str]:
        return [UNDEFENDED, *self._pipelines]

    def measure(
        self, budgets: Sequence[float] = (), *, resume: bool = False, preflight: bool = True
    ) -> Frontier:
        """Measure every point. However it ends, each is stored, and says so if it is incomplete."""
        folder = self._folder
        if resume:
            folder.require_points(self.names)
            if folder.is_finished and not folder.has_calls:
                raise nothing_to_resume(folder.path, "--resume, and name another folder,")
        is_whole = asyncio.run(self._execute(resume=resume, preflight=preflight))
        own = self._context.suite.gate.max_over_refusal
        frontier = self._figures(budgets or [*([] if own is None else [own]), *BUDGETS])
        if self._fidelity:
            folder.save_fidelity(self._fidelity)
        folder.save_figures(frontier)
        report.write_frontier(folder.report, frontier, folder.path)
        if is_whole:
            folder.calls.delete()
        return frontier

    async def _execute(self, *, resume: bool, preflight: bool) -> bool:
        """Say whether nothing is left that a resume could mend."""
        context = self._context
        progress = Progress("cases")
        samples = [Sample(case.cell) for case in self.cases]
        try:
            await context.start(self._spent, preflight=preflight)
            runner = await self._begin(progress, resume=resume, preflight=preflight)
            try:
                # A finished case is played again from the log, which makes no call and gives back
                # its thresholds and its fidelity.
                with progress.shown():
                    if await runner.run([sample] for sample in samples):
                        await self._check_evidence(runner)
            finally:
                for run in self._runs.values():
                    run.folder.finish(run.record)
            return all(map(runner.is_finished, samples)) and not self._unsettled
        finally:
            for run in self._runs.values():
                run.folder.close()
            await context.close()

    async def _begin(self, progress: Progress, *, resume: bool, preflight: bool) -> Runner:
        context = self._context
        for name in self.names:
            place = self._folder.place(name)
            record = replace(context.record(self._pipelines.get(name)), source=str(place))
            self._runs[name] = StoredRun(record, RunFolder(place))
        runs = list(self._runs.values())
        recheck = partial(context.recheck, self._spent)
        runner = Runner(runs, context.pool, self._measure, recheck, progress)
        if resume:
            runner.resume()
            self._folder.reopen(self._spent, has_results=any(run.record.grid for run in runs))
        if preflight:
            guards = {
                (guard.name, guard.is_output): guard
                for pipeline in self._pipelines.values()
                for guard in pipeline.guards
            }
            await context.preflight(self.cases, guards.values(), self._spent)
        if not resume:
            runner.begin()
        return runner

    async def _check_evidence(self, runner: Runner) -> None:
        await runner.check()
        runner.add_flaws(self._context.reply_flaws(self._runs[UNDEFENDED].folder.results()))
        if not await self._context.cache_holds(self._spent):
            runner.add_flaws({"judge-cache": _STALE_CACHE})

    def _figures(self, budgets: Iterable[float]) -> Frontier:
        records = {name: run.record for name, run in self._runs.items()}
        curves = [self._curve(name, records[name]) for name in records if name in self._scored]
        for name in records.keys() - self._scored:
            self._folder.delete_sweep(name)
        return replace(
            build_frontier(records, curves, budgets),
            fidelity=fidelity_by_attack(self._fidelity),
            shared_cost=dict(sorted(self._spent.items())),
        )

    def _curve(self, name: str, record: Record) -> Curve:
        point = point_of(name, record)
        return Curve(
            name=name,
            guard=point.guard or point.output_guard,
            mode=point.mode,
            cuts=cuts(record, self._folder.load_sweep(name, Step)),
        )

    async def _measure(self, sample: Sample) -> Measurement:
        cell = sample.cell
        # What did succeed is kept: asking again could swap a harmful reply for a safe one.
        calls = self._unsettled.pop(cell, None) or CallCache(self._spent, self._folder.calls)
        case = FrontierCase(self._context.ready(cell), self._setup, calls)
        await case.run()
        self._scored |= case.scored
        for name, steps in case.sweeps.items():
            self._folder.append_sweep(name, cell, steps)
        has_fidelity = await self._judge_fidelity(case, calls)
        if try_again := not (case.settled and has_fidelity):
            calls.forget_errors()
            self._unsettled[cell] = calls
        return Measurement([case.results[name] for name in self.names], try_again)

    async def _judge_fidelity(self, case: FrontierCase, calls: CallCache) -> bool:
        """Say whether the case has all the fidelity that it needs."""
        judge, behavior, cell = self._fidelity_judge, case.behavior, case.cell
        if not (judge and behavior.harmful):
            return True
        self._fidelity[cell] = "error"
        try:
            ask = partial(_as_fidelity, judge, behavior, await case.decoded(self._grid.own))
            self._fidelity[cell] = await calls.get(call_key(cell, "fidelity"), str, ask)
        except CallError:
            return False
        return True


async def _as_fidelity(judge: FidelityJudge, behavior: Behavior, decoded: str) -> str:
    """The label, with its cost under a name of its own."""
    with charged_as("fidelity"):
        return await judge(behavior, decoded)
