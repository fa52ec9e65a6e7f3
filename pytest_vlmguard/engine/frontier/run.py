"""One run of a suite under many defences."""

from collections.abc import Sequence
from pathlib import Path

from pytest_vlmguard.core import (
    CallError,
    Case,
    Cell,
    Cost,
    FatalError,
    Fault,
)
from pytest_vlmguard.core.usage import add, metered
from pytest_vlmguard.defenses import VARIANTS, open_guards
from pytest_vlmguard.engine.examine import unanswered
from pytest_vlmguard.engine.frontier.calls import Memo
from pytest_vlmguard.engine.frontier.folder import FrontierFolder
from pytest_vlmguard.engine.frontier.trial import Lineup, Trial
from pytest_vlmguard.engine.rig import Rig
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
        self._rig = rig = Rig(suite, cache, concurrency)
        self.cases = rig.cases
        self.done = 0
        self.spent: Cost = {}
        self.fidelity: dict[Cell, str] = {}
        fleet, judge = rig.fleet, rig.judge
        self._fidelity_judge = FidelityJudge(judge) if fidelity else None
        decodes = fidelity or any(VARIANTS[mode].decodes for mode in modes)
        self._lineup = Lineup(
            rig.target,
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
            await self._rig.start()
            if preflight:
                await self._rig.preflight(self.cases, self._lineup.guards, self.spent)
            folder.begin({name: self._rig.record(self._pipelines.get(name)) for name in self.names})
            await self._measure()
        finally:
            await self._rig.close()

    async def _measure(self) -> None:
        stopped = "it was interrupted"
        try:
            await self._rig.fleet.each(self.cases, self._first_try)
            await self._rig.fleet.each(self._again, lambda again: self._try(*again))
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
        rendered = await self._rig.render(case)
        if isinstance(rendered, Fault):
            self._folder.store(case.cell, dict.fromkeys(self.names, unanswered(case, rendered)), {})
            return True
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
            for usage in cost.values():
                add(self.spent, "fidelity", usage)
        return trial.settled
