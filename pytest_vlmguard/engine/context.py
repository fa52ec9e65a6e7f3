"""The models that a run, a frontier or a rejudge works with, opened and checked."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pytest_vlmguard.core import Behavior, Case, CaseInfo, Cell, Cost, Record, Setup
from pytest_vlmguard.core.files import work_folder
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.core.usage import add, metered
from pytest_vlmguard.defenses import Guard, Pipeline
from pytest_vlmguard.engine.exchange import ReadyCase
from pytest_vlmguard.engine.preflight import check_target
from pytest_vlmguard.judges import Judge, JudgeSettings, open_judge
from pytest_vlmguard.models import ModelPool
from pytest_vlmguard.suite import Suite


class RunContext:
    """A suite's cases, target and judge. Building one checks the suite and calls nothing."""

    def __init__(self, suite: Suite, cache: Path, concurrency: int | None, shards: int = 1) -> None:
        suite.require_models()
        self.suite = suite
        self.cases, self._left_out = suite.cases()
        self._infos = {
            case.cell: CaseInfo(suite.attacks.fingerprint(case), case.behavior.category)
            for case in self.cases
        }
        self.pool = ModelPool(concurrency, suite.max_calls, shards)
        self.target = self.pool.open("target", suite.target)
        self.judge = open_judge(suite.judge, self.pool.open, cache)
        self._by_cell = {case.cell: case for case in self.cases}
        self._blindness = ""

    @property
    def hosts(self) -> str:
        """A hash of the models' hosts. A server that is started again often gets another port."""
        return fingerprint(sorted({urlsplit(url).hostname or "" for url in self.pool.addresses}))

    async def start(self) -> None:
        """Call it once every model is open."""
        await self.pool.start()
        self.judge.check(self.suite.behaviors)

    async def close(self) -> None:
        self.judge.close()
        await self.pool.close()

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
        with _as_preflight(spent):
            self._blindness = await check_target(self.target, images=images)
            await self.judge.preflight([case.behavior for case in cases])
            for guard in guards:
                await guard.preflight()

    def ready(self, cell: Cell) -> ReadyCase:
        case, attacks = self._by_cell[cell], self.suite.attacks
        return ReadyCase(case, attacks.attempts(case), attacks, self._blindness)


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeOptions:
    """A judge that works without a target, and how to run it."""

    settings: JudgeSettings
    concurrency: int | None = None
    preflight: bool = True


@asynccontextmanager
async def ready_judge(
    options: JudgeOptions, behaviors: Iterable[Behavior], spent: Cost
) -> AsyncIterator[tuple[ModelPool, Judge]]:
    """A judge that has started and passed its checks. It shares pytest's cache."""
    cache = work_folder(Path.cwd()) / "cache"
    async with ModelPool(options.concurrency) as pool:
        with closing(open_judge(options.settings, pool.open, cache)) as judge:
            await pool.start()
            if options.preflight:
                with _as_preflight(spent):
                    await judge.preflight(behaviors)
            else:
                judge.check(behaviors)
            yield pool, judge


@contextmanager
def _as_preflight(spent: Cost) -> Iterator[None]:
    with metered() as cost:
        yield
    for usage in cost.values():
        add(spent, "preflight", usage)
