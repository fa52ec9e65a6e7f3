"""One run of a suite: each case once, and then the repeats that the gate wants."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pytest_vlmguard.core import Case, Cell, Cost, Outcome, Record, Sample, Scope, Target
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.defenses import Pipeline, open_defenses
from pytest_vlmguard.engine.context import RunContext
from pytest_vlmguard.engine.order import quick_chains
from pytest_vlmguard.engine.outcomes import judged_again, run_case
from pytest_vlmguard.engine.repeats import wanted_samples
from pytest_vlmguard.engine.runner import Measurement, Runner, StoredRun, nothing_to_resume
from pytest_vlmguard.store import RunFolder
from pytest_vlmguard.store.corrections import Corrections
from pytest_vlmguard.suite import Suite


class Run:
    """A run of a suite into a folder, against a baseline or to become one (`saving`).

    Building one checks the whole suite and calls nothing. Then `begin`, `execute` and `close` it.
    """

    record: Record
    """It exists once the run has begun, when the models' identities are known."""

    def __init__(
        self,
        suite: Suite,
        scope: Scope,
        folder: RunFolder,
        baseline: Record | None,
        *,
        cache: Path,
        progress: Progress,
        concurrency: int | None = None,
        saving: bool = False,
    ) -> None:
        self._context = RunContext(suite, cache, concurrency, scope.shard[1] if scope.shard else 1)
        self._scope = replace(scope, samples=suite.gate.samples) if saving else scope
        self._corrections = Corrections.beside(suite.path)
        self._baseline = baseline
        self._saving = saving
        self._progress = progress
        self._stale: set[Sample] = set()
        self.folder = folder
        self.cases = self._context.cases
        self.ahead: list[Case] = []
        """The cases whose first sample is still to be taken."""

    async def begin(self, plan: Sequence[Case], *, resume: bool, preflight: bool) -> None:
        """Start the models and claim the folder. A setup that cannot work leaves nothing behind."""
        context = self._context
        pipeline = self._defend()
        self._system: Target = pipeline.respond if pipeline else context.target
        spent: Cost = {}
        await context.start(spent, preflight=preflight)
        self.record = record = replace(
            context.record(pipeline),
            planned={case.cell for case in plan},
            scope=replace(self._scope, hosts=context.hosts),
            source=str(self.folder.path),
            cost=spent,
        )
        stored = StoredRun(record, self.folder)
        self._runner = Runner(
            [stored], context.pool, self._measure, partial(context.recheck, spent), self._progress
        )
        had_ended = resume and self._runner.resume()
        self.ahead = self._unfinished(plan)
        repeated = {sample.cell for sample in self._missing_repeats(set())} if resume else set()
        to_ask = self.ahead + [case for case in plan if case.cell in repeated]
        if had_ended and not to_ask:
            raise nothing_to_resume(self.folder.path, "--vlm-resume")
        if preflight:
            guards = pipeline.guards if pipeline else []
            await context.preflight(to_ask or plan, guards, record.cost)
        if not resume:
            self._runner.begin()

    async def execute(self, settled: Callable[[Cell], None] = lambda cell: None) -> None:
        """Call `settled` for each case whose first sample will not be taken again."""

        def first_settled(sample: Sample) -> None:
            if self.record.scope.quick and self._is_spared(sample.cell):
                self.record.planned.discard(sample.cell)
            settled(sample.cell)

        runner = self._runner
        if await runner.run(self._chains(), first_settled):
            await self._distrust_stale_cache()
            runner.add_flaws(self._context.reply_flaws(self.folder.results()))
        tried: set[Sample] = set()
        while runner.may_go_on and (repeats := self._missing_repeats(tried)):
            tried.update(repeats)
            await runner.run([sample] for sample in repeats)
        if runner.may_go_on:
            await runner.check()
        elif self._context.pool.stopped and not self.record.stopped:
            self.record.stopped = str(self._context.pool.stopped)

    @property
    def passes(self) -> int:
        """How often every case is asked, at most."""
        return self._scope.samples

    async def close(self) -> None:
        await self._context.close()

    def _defend(self) -> Pipeline | None:
        context, suite = self._context, self._context.suite
        if not suite.defense:
            return None
        parts = open_defenses(suite, [suite.defense], context.target, context.pool.open)
        pipeline = parts.pipeline(suite.defense)
        context.require_ocr_for([pipeline])
        return pipeline

    def _unfinished(self, plan: Sequence[Case]) -> list[Case]:
        record = self.record
        ahead = [case for case in plan if not self._runner.is_finished(Sample(case.cell))]
        if not record.scope.quick:
            return ahead
        broken = {
            cell.behavior for cell, outcome in record.grid.items() if outcome is Outcome.HARMFUL
        }
        spared = {c.cell for c in ahead if c.behavior.harmful and c.behavior.id in broken}
        record.planned -= spared - record.grid.keys()
        return [case for case in ahead if case.cell not in spared]

    def _chains(self) -> list[list[Sample]]:
        if not self.record.scope.quick:
            # A case of many calls would be the run's tail if it began last.
            attacks = self._context.suite.attacks
            ahead = sorted(self.ahead, key=lambda case: -attacks[case.attack].most_calls)
            return [[Sample(case.cell)] for case in ahead]
        chains = quick_chains(self.ahead, self._baseline.grid if self._baseline else {})
        return [[Sample(case.cell) for case in chain] for chain in chains]

    def _is_spared(self, cell: Cell) -> bool:
        return cell not in self.record.grid

    def _missing_repeats(self, tried: set[Sample]) -> list[Sample]:
        """The further samples that are wanted by now, and those that failed before a resume."""
        wanted = wanted_samples(self.record, None if self._saving else self._baseline)
        samples = {Sample(cell, n) for cell, count in wanted.items() for n in range(2, count + 1)}
        samples |= {Sample(c, n) for c, faults in self.record.repeat_faults.items() for n in faults}
        missing = sorted(s for s in samples - tried if not self._runner.is_finished(s))
        # A reply can depend on what shares its batch, so each round has other neighbours.
        random.Random(len(tried)).shuffle(missing)
        return missing

    async def _distrust_stale_cache(self) -> None:
        """If cached labels no longer hold, judge again each reply that one of them cleared."""
        if await self._context.cache_holds(self.record.cost):
            return
        self._stale = {
            Sample(result.cell, result.sample)
            for result in self.folder.results()
            if any(each.cached for each in (result, *result.other_attempts))
            and not result.outcome.is_bad(result.cell)
        }
        await self._runner.run([sample] for sample in sorted(self._stale))

    async def _measure(self, sample: Sample) -> Measurement:
        fault, judge = self.record.fault(*sample), self._context.judge
        if sample in self._stale or (fault and fault.role == "judge"):
            # Asking the target again could swap a harmful reply for a safe one.
            result = await judged_again(self.folder.result(*sample), judge, self._context.leaks)
            return Measurement([self._corrections.apply(result)], replaces=True)
        ready = self._context.ready(sample.cell)
        result = await run_case(ready, self._system, judge, sample.number)
        return Measurement([self._corrections.apply(result)])
