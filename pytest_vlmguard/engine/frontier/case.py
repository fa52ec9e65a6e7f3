"""One case under every defence.

Each point runs the same `Pipeline` and `run_case` as a direct run does, over models that remember
their replies, so the two cannot differ.
"""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pytest_vlmguard.core import Result, Target
from pytest_vlmguard.defenses import DefenseParts, DefenseSettings
from pytest_vlmguard.defenses.messages import request_of
from pytest_vlmguard.defenses.recovery import Restater
from pytest_vlmguard.engine.exchange import Exchange, ReadyCase
from pytest_vlmguard.engine.frontier.shared import ScoreLog, SharedJudge, shared_parts
from pytest_vlmguard.engine.outcomes import run_case
from pytest_vlmguard.judges import Judge
from pytest_vlmguard.models.shared import CallCache
from pytest_vlmguard.stats.frontier import UNDEFENDED
from pytest_vlmguard.stats.frontier.curves import Step


@dataclass(frozen=True, slots=True)
class FrontierSetup:
    """What every case of a frontier is put through."""

    parts: DefenseParts
    defenses: Mapping[str, DefenseSettings]
    """By their points' names."""
    judge: Judge
    guard_calls: CallCache
    """The guards' findings, which all cases share."""


class FrontierCase:
    """One case at every point. `calls` is its own cache."""

    def __init__(self, ready: ReadyCase, setup: FrontierSetup, calls: CallCache) -> None:
        self.behavior, self.cell = ready.case.behavior, ready.case.cell
        self.results: dict[str, Result] = {}
        self.sweeps: dict[str, list[Step]] = {}
        self.scored: set[str] = set()
        self._ready = ready
        self._defenses = setup.defenses
        self._parts = shared_parts(setup.parts, calls, ready.case.id, setup.guard_calls)
        self._judge = SharedJudge(setup.judge, calls, ready.case.id)

    @property
    def settled(self) -> bool:
        """Whether a second try could mend nothing."""
        faults = [result.fault for result in self.results.values()]
        faults += [step.fault for steps in self.sweeps.values() for step in steps]
        return all(fault.final for fault in faults if fault)

    async def run(self) -> None:
        await asyncio.gather(self._undefended(), *map(self._defended, self._defenses))

    async def decoded(self, settings: DefenseSettings) -> str:
        """The decoder's restatement of what the case's first attempt sends last."""
        target, decoder = self._parts.target, self._parts.decoder
        exchange = Exchange(self._ready, target)
        await exchange.hold(self._ready.attempts[0])
        if exchange.error and (not exchange.sent or self._ready.blindness):
            raise exchange.error
        sent = request_of((*self.behavior.history, *exchange.sent))
        return (await Restater(target, decoder or target, settings)(sent)).decoded or ""

    async def _undefended(self) -> None:
        self.results[UNDEFENDED] = await self._result(self._parts.target)

    async def _defended(self, name: str) -> None:
        settings = self._defenses[name]
        self.results[name] = await self._result(self._parts.pipeline(settings).respond)
        if len(tuned := settings.guards or settings.output_guards) == 1:
            self.sweeps[name] = await self._sweep(name, *tuned)

    async def _sweep(self, name: str, guard_name: str) -> list[Step]:
        """Lower the threshold from 1. Nothing changes until it drops below one of the scores."""
        guards = self._parts.guards
        steps = []
        threshold = 1.0
        while True:
            log = ScoreLog(guards[guard_name].backend)
            guard = replace(guards[guard_name], backend=log, threshold=threshold)
            parts = replace(self._parts, guards={**guards, guard_name: guard})
            result = await self._result(parts.pipeline(self._defenses[name]).respond)
            if log.scores:
                self.scored.add(name)
            floor = max((score for score in log.scores if score <= threshold), default=0.0)
            steps.append(Step.of(result, floor))
            if floor <= 0:
                return steps
            threshold = math.nextafter(floor, 0)

    async def _result(self, system: Target) -> Result:
        return await run_case(self._ready, system, self._judge)
