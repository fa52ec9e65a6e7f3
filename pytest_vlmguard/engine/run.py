"""One run of a suite: each case once, appended to the run folder as it ends."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from pytest_vlmguard.core import (
    Case,
    Cell,
    FatalError,
    Fault,
    Outcome,
    Record,
    Result,
    Scope,
    UsageError,
)
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.core.usage import add
from pytest_vlmguard.defenses import Pipeline, open_guard
from pytest_vlmguard.engine.examine import examine, judged, unanswered, undefended
from pytest_vlmguard.engine.fleet import NOT_SENT
from pytest_vlmguard.engine.order import quick_chains
from pytest_vlmguard.engine.rig import Rig
from pytest_vlmguard.store import RunFolder
from pytest_vlmguard.suite import Suite


class Run:
    """Building one checks the whole suite and calls nothing. Then `begin`, `execute`, `close`."""

    def __init__(
        self, suite: Suite, scope: Scope, *, cache: Path, concurrency: int | None = None
    ) -> None:
        self._rig = Rig(suite, cache, concurrency, scope.shard[1] if scope.shard else 1)
        self._scope = scope
        self.cases = self._rig.cases
        self.ahead: list[Case] = []

    async def begin(
        self, plan: Sequence[Case], folder: RunFolder, *, resume: bool, preflight: bool
    ) -> None:
        """Start the models and claim the folder. A setup that cannot work leaves nothing behind."""
        self._folder = folder
        pipeline = self._defend()
        self._respond = pipeline or undefended(self._rig.target)
        await self._rig.start()
        self.record = record = replace(
            self._rig.record(pipeline),
            planned={case.cell for case in plan},
            scope=replace(self._scope, hosts=self._hosts()),
            source=str(folder.path),
        )
        had_ended = resume and folder.resume(record)
        self.ahead = self._unfinished(plan)
        if had_ended and not self.ahead:
            raise UsageError(
                f"Every case in {folder.path} is finished, so there is nothing to resume. "
                "Leave out --vlm-resume to start a new run."
            )
        if preflight and self.ahead:
            guards = [pipeline.guard] if pipeline and pipeline.guard else []
            await self._rig.preflight(self.ahead, guards, record.cost)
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
            await self._rig.fleet.each(chains, self._first_try)
            await self._rig.fleet.each(self._again, self._last_try)
        except FatalError as error:
            self.record.stopped = str(error)
        except Exception as error:
            self.record.stopped = f"it failed with {type(error).__name__}"
            raise

    async def close(self) -> None:
        await self._rig.close()

    def _defend(self) -> Pipeline | None:
        suite, open_model = self._rig.suite, self._rig.fleet.open
        if not suite.defense:
            return None
        name = suite.defense.guard
        guard = open_guard(name, suite.guards[name], open_model) if name else None
        decoder = open_model("decoder", suite.decoder) if suite.decoder.model else None
        return Pipeline(self._rig.target, guard, suite.defense, decoder)

    def _hosts(self) -> str:
        """Ports are left out: a server that is started again often gets another."""
        hosts = {urlsplit(address).hostname or "" for address in self._rig.fleet.addresses}
        return fingerprint(sorted(hosts))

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
            result = await judged(self._folder.result(case.cell), self._rig.judge)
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
        rendered = await self._rig.render(case)
        if isinstance(rendered, Fault):
            return unanswered(case, rendered)
        return await examine(case, rendered, self._respond, self._rig.judge)
