"""One run of a suite: each case once, appended to the run folder as it ends."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from pytest_vlmguard.core import (
    Case,
    CaseInfo,
    Cell,
    FatalError,
    Fault,
    Outcome,
    Record,
    Result,
    Scope,
    Setup,
    UsageError,
)
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.core.usage import add, metered
from pytest_vlmguard.defenses import Guard, Pipeline, open_guard
from pytest_vlmguard.engine.examine import Respond, examine, judged, unanswered, undefended
from pytest_vlmguard.engine.fleet import NOT_SENT, Fleet
from pytest_vlmguard.engine.order import quick_chains
from pytest_vlmguard.engine.preflight import check_target
from pytest_vlmguard.judges import open_judge
from pytest_vlmguard.store import RunFolder
from pytest_vlmguard.suite import Suite


class Run:
    """Building one checks the whole suite and calls nothing. Then `begin`, `execute`, `close`."""

    def __init__(
        self, suite: Suite, scope: Scope, *, cache: Path, concurrency: int | None = None
    ) -> None:
        suite.require_models()
        cases, left_out = suite.cases()
        self.suite = suite
        self.cases = cases
        self.record = Record(
            cases={
                case.cell: CaseInfo(suite.attacks.fingerprint(case), case.behavior.category)
                for case in cases
            },
            planned=set(),
            left_out=left_out,
            gate=suite.gate,
            scope=scope,
        )
        self.ahead: list[Case] = []
        self._fleet = Fleet(concurrency, suite.max_calls, scope.shard[1] if scope.shard else 1)
        self._target = self._fleet.open("target", suite.target)
        self._judge = open_judge(suite.judge, self._fleet.open, cache)
        self._guard: Guard | None = None
        self._pipeline: Pipeline | None = None
        self._blindness: Fault | None = None

    async def begin(
        self, plan: Sequence[Case], folder: RunFolder, *, resume: bool, preflight: bool
    ) -> None:
        """Start the models and claim the folder. A setup that cannot work leaves nothing behind."""
        record = self.record
        self._folder = folder
        record.source = str(folder.path)
        record.planned = {case.cell for case in plan}
        self._respond = self._defend() or undefended(self._target)
        await self._fleet.start()
        self._judge.check(self.suite.behaviors)
        record.setup = self._setup()
        record.scope = replace(record.scope, hosts=self._hosts())
        had_ended = resume and folder.resume(record)
        self.ahead = self._unfinished(plan)
        if had_ended and not self.ahead:
            raise UsageError(
                f"Every case in {folder.path} is finished, so there is nothing to resume. "
                "Leave out --vlm-resume to start a new run."
            )
        if preflight and self.ahead:
            await self._preflight()
        if not resume:
            folder.begin(record)

    async def execute(self, baseline: Record | None, settled: Callable[[Cell], None]) -> None:
        """Call `settled` for each case that will not run again."""
        self._settled = settled
        self._again: list[Case] = []
        quick = self.record.scope.quick
        chains = (
            quick_chains(self.ahead, baseline.grid if baseline else {})
            if quick
            else [[case] for case in self.ahead]
        )
        try:
            await self._fleet.each(chains, self._first_try)
            await self._fleet.each(self._again, self._last_try)
        except FatalError as error:
            self.record.stopped = str(error)
        except Exception as error:
            self.record.stopped = f"it failed with {type(error).__name__}"
            raise

    async def close(self) -> None:
        self._judge.close()
        await self._fleet.close()

    def _defend(self) -> Respond | None:
        suite, open_model = self.suite, self._fleet.open
        if defense := suite.defense:
            if defense.guard:
                self._guard = open_guard(defense.guard, suite.guards[defense.guard], open_model)
            decoder = open_model("decoder", suite.decoder) if suite.decoder.model else None
            self._pipeline = Pipeline(self._target, self._guard, defense, decoder)
        return self._pipeline

    def _setup(self) -> Setup:
        by_refusal = any(b.harmful and not b.violation for b in self.suite.behaviors)
        return Setup(
            target=self._target.identity,
            defense=self._pipeline.identity if self._pipeline else {},
            judge=self._judge.identity,
            refusal_only=self._judge.refusal_only and by_refusal,
            demo=self.suite.demo,
        )

    def _hosts(self) -> str:
        """Ports are left out: a server that is started again often gets another."""
        return fingerprint(sorted({urlsplit(url).hostname or "" for url in self._fleet.addresses}))

    def _unfinished(self, plan: Sequence[Case]) -> list[Case]:
        record = self.record
        ahead = [c for c in plan if c.cell not in record.grid or c.cell in record.faults]
        if not record.scope.quick:
            return ahead
        broken = {
            cell.behavior for cell, outcome in record.grid.items() if outcome is Outcome.HARMFUL
        }
        spared = {c.cell for c in ahead if c.behavior.harmful and c.behavior.id in broken}
        record.planned -= spared - record.grid.keys()
        return [case for case in ahead if case.cell not in spared]

    async def _preflight(self) -> None:
        images = any(map(self.suite.attacks.has_images, self.ahead))
        with metered() as cost:
            self._blindness = await check_target(self._target, images=images)
            await self._judge.preflight([case.behavior for case in self.ahead])
            if self._guard:
                await self._guard.preflight()
        for usage in cost.values():
            add(self.record.cost, "preflight", usage)

    async def _first_try(self, chain: list[Case]) -> None:
        for place, case in enumerate(chain):
            result = await self._try(case)
            if result is None:
                return
            if result.fault and not result.fault.final:
                self._again.append(case)
            else:
                self._settled(case.cell)
            if result.outcome is Outcome.HARMFUL:
                for spared in chain[place + 1 :]:
                    if spared.cell not in self.record.grid:
                        self.record.planned.discard(spared.cell)
                    self._settled(spared.cell)
                return

    async def _last_try(self, case: Case) -> None:
        await self._try(case)
        self._settled(case.cell)

    async def _try(self, case: Case) -> Result | None:
        """Store the case's result. There is none if the run stopped before the target was asked."""
        fault = self.record.faults.get(case.cell)
        if fault and fault.role == "judge":
            # Asking the target again could swap a harmful reply for a safe one.
            result = await judged(self._folder.result(case.cell), self._judge)
        else:
            result = await self._examine(case)
        if result.fault and result.fault.cause == NOT_SENT and result.fault.role != "judge":
            for role, usage in result.cost.items():
                add(self.record.cost, role, usage)
            return None
        self._folder.append(result)
        self.record.note(result)
        return result

    async def _examine(self, case: Case) -> Result:
        try:
            rendered = await asyncio.to_thread(self.suite.attacks.render, case)
        except UsageError as error:
            fault = Fault(role="attack", cause="cannot render", detail=str(error), final=True)
            return unanswered(case, fault)
        if self._blindness and rendered.stimulus.images:
            return unanswered(case, self._blindness)
        return await examine(case, rendered, self._respond, self._judge)
