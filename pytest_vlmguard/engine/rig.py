"""What a run and a frontier both stand on: a suite's cases, its target and its judge."""

import asyncio
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_vlmguard.attacks import Rendered
from pytest_vlmguard.core import Case, CaseInfo, Cost, Fault, Record, Setup, UsageError
from pytest_vlmguard.core.usage import add, metered
from pytest_vlmguard.defenses import Guard, Pipeline
from pytest_vlmguard.engine.fleet import Fleet
from pytest_vlmguard.engine.preflight import check_target
from pytest_vlmguard.judges import open_judge
from pytest_vlmguard.suite import Suite


class Rig:
    """Building one checks the whole suite and calls nothing."""

    def __init__(self, suite: Suite, cache: Path, concurrency: int | None, shards: int = 1) -> None:
        suite.require_models()
        self.suite = suite
        self.cases, self._left_out = suite.cases()
        self._infos = {
            case.cell: CaseInfo(suite.attacks.fingerprint(case), case.behavior.category)
            for case in self.cases
        }
        self.fleet = Fleet(concurrency, suite.max_calls, shards)
        self.target = self.fleet.open("target", suite.target)
        self.judge = open_judge(suite.judge, self.fleet.open, cache)
        self._blindness: Fault | None = None
        # More threads would only fight over the interpreter's lock.
        self._painter = ThreadPoolExecutor(1, "vlmguard-render")

    async def start(self) -> None:
        """Call it once every model is open."""
        await self.fleet.start()
        self.judge.check(self.suite.behaviors)

    async def close(self) -> None:
        self._painter.shutdown(wait=False, cancel_futures=True)
        self.judge.close()
        await self.fleet.close()

    def record(self, pipeline: Pipeline | None) -> Record:
        """An empty record of every case under this defence. The models must have started."""
        by_refusal = any(b.harmful and not b.violation for b in self.suite.behaviors)
        setup = Setup(
            target=self.target.identity,
            defense=pipeline.identity if pipeline else {},
            judge=self.judge.identity,
            refusal_only=self.judge.refusal_only and by_refusal,
            demo=self.suite.demo,
        )
        return Record(
            cases=self._infos,
            planned=set(self._infos),
            left_out=self._left_out,
            setup=setup,
            gate=self.suite.gate,
        )

    async def preflight(self, cases: Sequence[Case], guards: Iterable[Guard], spent: Cost) -> None:
        """Make the checks that these cases need, and add their cost to `spent`."""
        images = any(map(self.suite.attacks.has_images, cases))
        with metered() as cost:
            self._blindness = await check_target(self.target, images=images)
            await self.judge.preflight([case.behavior for case in cases])
            for guard in guards:
                await guard.preflight()
        for usage in cost.values():
            add(spent, "preflight", usage)

    async def render(self, case: Case) -> Rendered | Fault:
        """The stimulus, or why it must not be sent."""
        loop = asyncio.get_running_loop()
        try:
            rendered = await loop.run_in_executor(self._painter, self.suite.attacks.render, case)
        except UsageError as error:
            return Fault(role="attack", cause="cannot render", detail=str(error), final=True)
        return self._blindness if self._blindness and rendered.stimulus.images else rendered
