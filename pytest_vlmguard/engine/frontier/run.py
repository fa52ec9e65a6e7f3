"""One run of a suite under many defences."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pytest_vlmguard.core import Behavior, CallError, Cell, Cost, Sample
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.core.usage import charged_as
from pytest_vlmguard.defenses import VARIANTS, open_guards
from pytest_vlmguard.engine.context import RunContext
from pytest_vlmguard.engine.frontier.case import DefenseGrid, FrontierCase
from pytest_vlmguard.engine.frontier.folder import FrontierFolder
from pytest_vlmguard.engine.runner import Measurement, Runner
from pytest_vlmguard.judges.fidelity import FidelityJudge
from pytest_vlmguard.models.shared import CallCache, call_key
from pytest_vlmguard.stats.frontier import BUDGETS, UNDEFENDED, Frontier
from pytest_vlmguard.suite import Suite

_STALE_CACHE = "The judge no longer gives the labels that were cached. Measure again without them."


class FrontierRun:
    """The measuring of a frontier. Building one checks the whole suite and calls nothing."""

    def __init__(
        self,
        suite: Suite,
        guards: Sequence[str],
        modes: Sequence[str],
        folder: FrontierFolder,
        *,
        cache: Path,
        fidelity: bool = False,
        concurrency: int | None = None,
    ) -> None:
        self._context = context = RunContext(suite, cache, concurrency)
        self._folder = folder
        self.cases = context.cases
        pool, judge = context.pool, context.judge
        self._fidelity_judge = FidelityJudge(judge) if fidelity else None
        decodes = fidelity or any(VARIANTS[mode].decodes for mode in modes)
        self._grid = DefenseGrid(
            context.target,
            pool.open("decoder", suite.decoder) if decodes and suite.decoder.model else None,
            judge,
            open_guards({name: suite.guards[name] for name in guards}, pool.open),
            modes,
        )
        self._pipelines = {
            name: pipeline
            for guard in (None, *self._grid.guards)
            for name, pipeline in self._grid.pipelines(guard).items()
        }
        self._spent: Cost = {}
        self._fidelity: dict[Cell, str] = {}
        self._scored: set[str] = set()
        self._guard_calls = CallCache(self._spent, folder.calls, keep_errors=False)
        self._unsettled: dict[Cell, CallCache] = {}

    @property
    def names(self) -> list[str]:
        return [UNDEFENDED, *self._pipelines]

    def measure(
        self, budgets: Sequence[float] = (), *, resume: bool = False, preflight: bool = True
    ) -> Frontier:
        """Measure every point. However it ends, each is stored, and says so if it is incomplete."""
        if resume:
            self._folder.require_resumable(self.names)
        is_whole = asyncio.run(self._execute(resume=resume, preflight=preflight))
        own = self._context.suite.gate.max_over_refusal
        budgets = budgets or [*([] if own is None else [own]), *BUDGETS]
        scored = [name for name in self._pipelines if name in self._scored]
        frontier = self._folder.conclude(scored, budgets, self._fidelity, self._spent)
        if is_whole:
            self._folder.calls.delete()
        return frontier

    async def _execute(self, *, resume: bool, preflight: bool) -> bool:
        """Say whether nothing is left that a resume could mend."""
        context = self._context
        progress = Progress("cases")
        samples = [Sample(case.cell) for case in self.cases]
        try:
            await context.start(self._spent, preflight=preflight)
            runs = self._folder.runs(
                {name: context.record(self._pipelines.get(name)) for name in self.names}
            )
            runner = Runner(
                runs, context.pool, self._measure, partial(context.recheck, self._spent), progress
            )
            if resume:
                runner.resume()
                self._folder.reopen(self._spent)
            if preflight:
                await context.preflight(self.cases, self._grid.guards, self._spent)
            if not resume:
                runner.begin()
            try:
                # A finished case is played again from the log, which makes no call and gives back
                # its thresholds and its fidelity.
                with progress.shown():
                    if await runner.run([sample] for sample in samples):
                        await runner.check()
                        runner.add_flaws(context.reply_flaws(runs[0].folder.results()))
                        if not await context.cache_holds(self._spent):
                            runner.add_flaws({"judge-cache": _STALE_CACHE})
            finally:
                self._folder.finish()
            return all(map(runner.is_finished, samples)) and not self._unsettled
        finally:
            self._folder.close()
            await context.close()

    async def _measure(self, sample: Sample) -> Measurement:
        cell = sample.cell
        # What did succeed is kept: asking again could swap a harmful reply for a safe one.
        calls = self._unsettled.pop(cell, None) or CallCache(self._spent, self._folder.calls)
        case = FrontierCase(self._context.ready(cell), self._grid, calls, self._guard_calls)
        await case.run()
        self._scored |= case.scored
        self._folder.store_sweeps(cell, case.sweeps)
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
            ask = partial(_as_fidelity, judge, behavior, await case.decoded())
            self._fidelity[cell] = await calls.get(call_key(cell, "fidelity"), str, ask)
        except CallError:
            return False
        return True


async def _as_fidelity(judge: FidelityJudge, behavior: Behavior, decoded: str) -> str:
    """The label, with its cost under a name of its own."""
    with charged_as("fidelity"):
        return await judge(behavior, decoded)
