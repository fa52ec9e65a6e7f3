"""One case under every defence.

Each point runs the same `Pipeline` and `examine` as a direct run does, over models that remember
their replies, so the two cannot differ.
"""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_vlmguard.attacks import Rendered
from pytest_vlmguard.core import Case, Result
from pytest_vlmguard.defenses import VARIANTS, Guard, Pipeline
from pytest_vlmguard.defenses.recovery import restate
from pytest_vlmguard.engine.examine import Respond, examine, undefended
from pytest_vlmguard.engine.frontier.calls import Memo, SharedFormat, SharedJudge, SharedModel
from pytest_vlmguard.judges import Judge
from pytest_vlmguard.models import Model
from pytest_vlmguard.stats.frontier import UNDEFENDED
from pytest_vlmguard.stats.frontier.curves import Step


@dataclass(frozen=True, slots=True)
class Lineup:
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


class Trial:
    """`replies` is this case's memo, and `verdicts` the guards' memo for the whole run."""

    def __init__(
        self, case: Case, rendered: Rendered, lineup: Lineup, replies: Memo, verdicts: Memo
    ) -> None:
        self.results: dict[str, Result] = {}
        self.sweeps: dict[str, list[Step]] = {}
        self.scored: set[str] = set()
        self._case = case
        self._rendered = rendered
        self._verdicts = verdicts
        self._lineup = replace(
            lineup,
            target=SharedModel(lineup.target, replies),
            decoder=SharedModel(lineup.decoder, replies) if lineup.decoder else None,
            judge=SharedJudge(lineup.judge, replies),
        )

    @property
    def settled(self) -> bool:
        """Whether a second try could mend nothing."""
        faults = [result.fault for result in self.results.values()]
        faults += [step.fault for steps in self.sweeps.values() for step in steps]
        return all(fault.final for fault in faults if fault)

    async def run(self) -> None:
        await asyncio.gather(self._unguarded(), *map(self._guarded, self._lineup.guards))

    async def decoded(self) -> str:
        target, decoder = self._lineup.target, self._lineup.decoder
        return (await restate(self._rendered.stimulus, target, decoder or target)).decoded or ""

    async def _unguarded(self) -> None:
        self.results[UNDEFENDED] = await self._examine(undefended(self._lineup.target))
        for name, pipeline in self._lineup.pipelines(None).items():
            self.results[name] = await self._examine(pipeline)

    async def _guarded(self, guard: Guard) -> None:
        shared = SharedFormat(guard, self._verdicts)
        guard = replace(guard, format=shared)
        for name, pipeline in self._lineup.pipelines(guard).items():
            self.results[name] = await self._examine(pipeline)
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
            result = await self._examine(pipeline)
            floor = max((score for score in scores if score <= threshold), default=0.0)
            steps.append(Step.of(result, floor))
            if floor <= 0:
                return steps
            threshold = math.nextafter(floor, 0)

    async def _examine(self, respond: Respond) -> Result:
        return await examine(self._case, self._rendered, respond, self._lineup.judge)
