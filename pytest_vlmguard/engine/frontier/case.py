"""One case under every defence.

Each point runs the same `Pipeline` and `run_case` as a direct run does, over models that remember
their replies, so the two cannot differ.
"""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_vlmguard.core import (
    Result,
    Stimulus,
    Target,
)
from pytest_vlmguard.defenses import VARIANTS, Guard, Pipeline
from pytest_vlmguard.defenses.recovery import restate
from pytest_vlmguard.engine.exchange import Exchange, ReadyCase
from pytest_vlmguard.engine.frontier.shared import SharedFormat, SharedJudge
from pytest_vlmguard.engine.outcomes import run_case
from pytest_vlmguard.judges import Judge
from pytest_vlmguard.models import Model
from pytest_vlmguard.models.shared import CallCache, Shared
from pytest_vlmguard.stats.frontier import UNDEFENDED
from pytest_vlmguard.stats.frontier.curves import Step


@dataclass(frozen=True, slots=True)
class DefenseGrid:
    """The models and the modes of a frontier."""

    target: Model
    decoder: Model | None
    judge: Judge
    guards: Sequence[Guard]
    modes: Sequence[str]

    def pipelines(self, guard: Guard | None) -> dict[str, Pipeline]:
        """The defences that use this guard, or that use none, by their points' names."""
        return {
            f"{guard.name}/{mode}" if guard else mode: Pipeline(
                self.target, guard, VARIANTS[mode], self.decoder
            )
            for mode in self.modes
            if (guard is None) == (mode == "ecso")
        }


class FrontierCase:
    """One case at every point. `calls` is its own cache, and `guard_calls` the whole run's."""

    def __init__(
        self, ready: ReadyCase, grid: DefenseGrid, calls: CallCache, guard_calls: CallCache
    ) -> None:
        self.behavior, self.cell = ready.case.behavior, ready.case.cell
        self.results: dict[str, Result] = {}
        self.sweeps: dict[str, list[Step]] = {}
        self.scored: set[str] = set()
        self._ready = ready
        self._guard_calls = guard_calls
        scope = ready.case.id
        self._grid = replace(
            grid,
            target=Shared(grid.target, calls, scope),
            decoder=Shared(grid.decoder, calls, f"{scope} decoder") if grid.decoder else None,
            judge=SharedJudge(grid.judge, calls, scope),
        )

    @property
    def settled(self) -> bool:
        """Whether a second try could mend nothing."""
        faults = [result.fault for result in self.results.values()]
        faults += [step.fault for steps in self.sweeps.values() for step in steps]
        return all(fault.final for fault in faults if fault)

    async def run(self) -> None:
        await asyncio.gather(self._unguarded(), *map(self._guarded, self._grid.guards))

    async def decoded(self) -> str:
        """The decoder's restatement of what the case's first attempt sends last."""
        target, decoder = self._grid.target, self._grid.decoder
        exchange = Exchange(self._ready, target)
        await exchange.hold(self._ready.attempts[0])
        if exchange.error and (not exchange.sent or self._ready.blindness):
            raise exchange.error
        sent = Stimulus.of((*self.behavior.history, *exchange.sent))
        return (await restate(sent, target, decoder or target)).decoded or ""

    async def _unguarded(self) -> None:
        self.results[UNDEFENDED] = await self._result(self._grid.target)
        for name, pipeline in self._grid.pipelines(None).items():
            self.results[name] = await self._result(pipeline.respond)

    async def _guarded(self, guard: Guard) -> None:
        shared = SharedFormat(guard, self._guard_calls)
        guard = replace(guard, format=shared)
        for name, pipeline in self._grid.pipelines(guard).items():
            self.results[name] = await self._result(pipeline.respond)
            self.sweeps[name] = await self._sweep(pipeline, guard, shared.scores)
            if shared.scores:
                self.scored.add(name)

    async def _sweep(self, pipeline: Pipeline, guard: Guard, scores: list[float]) -> list[Step]:
        """Lower the threshold from 1. Nothing changes until it drops below one of the scores."""
        steps = []
        threshold = 1.0
        while True:
            scores.clear()
            pipeline.guard = replace(guard, threshold=threshold)
            result = await self._result(pipeline.respond)
            floor = max((score for score in scores if score <= threshold), default=0.0)
            steps.append(Step.of(result, floor))
            if floor <= 0:
                return steps
            threshold = math.nextafter(floor, 0)

    async def _result(self, system: Target) -> Result:
        return await run_case(self._ready, system, self._grid.judge)
