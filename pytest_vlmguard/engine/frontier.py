"""One run of a suite under many defences."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_vlmguard.core import (
    CallError,
    Case,
    CaseInfo,
    Cell,
    Cost,
    FatalError,
    Fault,
    Record,
    Setup,
    UsageError,
)
from pytest_vlmguard.core.usage import add, metered
from pytest_vlmguard.defenses import VARIANTS, open_guards
from pytest_vlmguard.engine.examine import unanswered
from pytest_vlmguard.engine.fleet import Fleet
from pytest_vlmguard.engine.frontier_calls import Memo
from pytest_vlmguard.engine.frontier_folder import FrontierFolder
from pytest_vlmguard.engine.frontier_trial import Lineup, Trial
from pytest_vlmguard.engine.preflight import check_target
from pytest_vlmguard.judges import open_judge
from pytest_vlmguard.judges.fidelity import FidelityJudge
from pytest_vlmguard.stats.frontier import UNDEFENDED
from pytest_vlmguard.suite import Suite


class FrontierRun:
    """Building one checks the whole suite and calls nothing. Then `execute` it, once."""

    def __init__(
        self,
        suite: Suite,
        guards: Sequence[str],
        modes: Sequence[str],
        *,
        cache: Path,
        fidelity: bool = False,
        concurrency: int | None = None,
    ) -> None:
        suite.require_models()
        self.suite = suite
        self.cases, self._left_out = suite.cases()
        self.done = 0
        self.spent: Cost = {}
        self.fidelity: dict[Cell, str] = {}
        self._fleet = fleet = Fleet(concurrency, suite.max_calls)
        judge = open_judge(suite.judge, fleet.open, cache)
        self._fidelity_judge = FidelityJudge(judge) if fidelity else None
        decodes = fidelity or any(VARIANTS[mode].decodes for mode in modes)
        self._lineup = Lineup(
            fleet.open("target", suite.target),
            fleet.open("decoder", suite.decoder) if decodes and suite.decoder.model else None,
            judge,
            open_guards({name: suite.guards[name] for name in guards}, fleet.open),
            modes,
        )
        self._pipelines = {
            name: pipeline
            for guard in (None, *self._lineup.guards)
            for name, pipeline in self._lineup.pipelines(guard).items()
        }
        self._verdicts = Memo(self.spent, keep_errors=False)
        self._scoring: set[str] = set()
        self._blindness: Fault | None = None
        self._again: list[tuple[Case, Memo]] = []

    @property
    def names(self) -> list[str]:
        return [UNDEFENDED, *self._pipelines]

    @property
    def scored(self) -> list[str]:
        """The points whose guards have given scores."""
        return [name for name in self._pipelines if name in self._scoring]

    async def execute(self, folder: FrontierFolder, *, preflight: bool) -> None:
        """However it ends, each point is stored, and says so if it is incomplete."""
        self._folder = folder
        try:
            await self._fleet.start()
            self._lineup.judge.check(self.suite.behaviors)
            if preflight:
                await self._preflight()
            folder.begin(self._records())
            await self._measure()
        finally:
            self._lineup.judge.close()
            await self._fleet.close()

    async def _preflight(self) -> None:
        images = any(map(self.suite.attacks.has_images, self.cases))
        with metered() as cost:
            self._blindness = await check_target(self._lineup.target, images=images)
            await self._lineup.judge.preflight(self.suite.behaviors)
            for guard in self._lineup.guards:
                await guard.preflight()
        self._spend("preflight", cost)

    def _records(self) -> dict[str, Record]:
        suite, judge = self.suite, self._lineup.judge
        by_refusal = any(b.harmful and not b.violation for b in suite.behaviors)
        bare = Setup(
            target=self._lineup.target.identity,
            judge=judge.identity,
            refusal_only=judge.refusal_only and by_refusal,
            demo=suite.demo,
        )
        setups = {UNDEFENDED: bare} | {
            name: replace(bare, defense=pipeline.identity)
            for name, pipeline in self._pipelines.items()
        }
        cases = {
            case.cell: CaseInfo(suite.attacks.fingerprint(case), case.behavior.category)
            for case in self.cases
        }
        planned = set(cases)
        return {
            name: Record(
                cases=cases, planned=planned, left_out=self._left_out, setup=setup, gate=suite.gate
            )
            for name, setup in setups.items()
        }

    async def _measure(self) -> None:
        stopped = "it was interrupted"
        try:
            await self._fleet.each(self.cases, self._first_try)
            await self._fleet.each(self._again, lambda again: self._try(*again))
            stopped = ""
        except FatalError as error:
            stopped = str(error)
        finally:
            self._folder.finish(stopped)

    async def _first_try(self, case: Case) -> None:
        replies = Memo(self.spent)
        if not await self._try(case, replies):
            # What did succeed is kept: asking again could swap a harmful reply for a safe one.
            replies.forget_errors()
            self._again.append((case, replies))
        self.done += 1

    async def _try(self, case: Case, replies: Memo) -> bool:
        """Store the case's result at every point, and say whether it is settled."""
        judge_decode = self._fidelity_judge if case.behavior.harmful else None
        if judge_decode:
            self.fidelity[case.cell] = "error"
        try:
            rendered = await asyncio.to_thread(self.suite.attacks.render, case)
        except UsageError as error:
            fault = Fault(role="attack", cause="cannot render", detail=str(error), final=True)
            return self._fail(case, fault)
        if self._blindness and rendered.stimulus.images:
            return self._fail(case, self._blindness)
        trial = Trial(case, rendered, self._lineup, replies, self._verdicts)
        await trial.run()
        self._scoring |= trial.scored
        self._folder.store(case.cell, trial.results, trial.sweeps)
        if judge_decode:
            try:
                decoded = await trial.decoded()
                with metered() as cost:
                    self.fidelity[case.cell] = await judge_decode(case.behavior, decoded)
            except CallError:
                return False
            self._spend("fidelity", cost)
        return trial.settled

    def _fail(self, case: Case, fault: Fault) -> bool:
        self._folder.store(case.cell, dict.fromkeys(self.names, unanswered(case, fault)), {})
        return True

    def _spend(self, step: str, cost: Cost) -> None:
        for usage in cost.values():
            add(self.spent, step, usage)
