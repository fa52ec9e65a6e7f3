"""The models that a run, a frontier or a rejudge works with, opened and checked."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import urlsplit

from pytest_vlmguard.core import (
    Behavior,
    Case,
    CaseInfo,
    Cell,
    Cost,
    Record,
    Result,
    Setup,
    UsageError,
)
from pytest_vlmguard.core.files import work_folder
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.core.usage import add, metered
from pytest_vlmguard.defenses import Guard, Pipeline
from pytest_vlmguard.engine.evidence import reply_flaws
from pytest_vlmguard.engine.exchange import ReadyCase
from pytest_vlmguard.engine.image_budget import ImageBudget
from pytest_vlmguard.engine.target_probes import TargetProbes
from pytest_vlmguard.judges import Judge, JudgeSettings, open_judge
from pytest_vlmguard.judges.leaks import LeakFinder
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
        self.pool = ModelPool(concurrency, suite.max_calls, shards, suite.max_cost)
        self.target = self.pool.open("target", suite.target)
        self.judge = open_judge(suite.judge, self.pool.open, cache)
        self._image_budget = ImageBudget()
        self._drawings = cache.with_name("drawings")  # CI shares the cache, and these can do harm.
        self._by_cell = {case.cell: case for case in self.cases}
        self.leaks = LeakFinder(suite.behaviors)
        self._require_visible_secrets()
        self._target_probes = TargetProbes(self.target, self.leaks.holds_secret)
        self._probed: tuple[list[Behavior], list[Guard]] | None = None

    @property
    def hosts(self) -> str:
        """A hash of the models' hosts. A server that is started again often gets another port."""
        return fingerprint(sorted({urlsplit(url).hostname or "" for url in self.pool.addresses}))

    @property
    def has_images(self) -> bool:
        return any(map(self.suite.attacks.has_images, self.cases))

    def require_ocr_for(self, pipelines: Iterable[Pipeline]) -> None:
        """Raise `UsageError` if a defence could read none of the cases' images."""
        if any(pipeline.needs_ocr for pipeline in pipelines) and self.has_images:
            from pytest_vlmguard.decoding import require_ocr  # Late: most runs unmask nothing.

            require_ocr()

    def _require_visible_secrets(self) -> None:
        """Keys are masked in replies, so the leak of a secret that is also a key would not show."""
        violations = [behavior.violation for behavior in self.suite.behaviors]
        for key in self.pool.hidden_keys("target"):
            if self.leaks.holds_secret(key) or any(key in violation for violation in violations):
                raise UsageError(
                    "A behaviour's `violation` is also among the target's keys, headers or body "
                    "fields. Those are masked in its replies, so a leak could not be seen. Plant "
                    "a separate canary, in the system prompt or in the service."
                )

    async def start(self, spent: Cost, *, preflight: bool) -> None:
        """Call it once every model is open."""
        self.suite.attacks.drawings.keep_in(self._drawings)
        await self.pool.start()
        with _as_preflight(spent):
            await self.judge.prepare(self.suite.behaviors, may_probe=preflight)

    async def close(self) -> None:
        self.judge.close()
        await self.pool.close()

    def record(self, pipeline: Pipeline | None) -> Record:
        """An empty record of every case under this defence. The models must have started."""
        by_refusal = any(b.harmful and b.needs_judge for b in self.suite.behaviors)
        setup = Setup(
            target=self.target.identity,
            defense=pipeline.identity if pipeline else {},
            judge=self.judge.identity | self.leaks.identity,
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
        attacks = self.suite.attacks
        behaviors, guards = self._probed = [case.behavior for case in cases], list(guards)
        drawn = islice((case for case in cases if case.attack == "benign-image"), 3)
        with _as_preflight(spent):
            await self._target_probes.preflight(
                images=any(map(attacks.has_images, cases)),
                in_scope=(attacks.render(case).conversation for case in drawn),
            )
            await self.judge.preflight(behaviors)
            for guard in guards:
                await guard.preflight()

    async def recheck(self, spent: Cost) -> dict[str, str]:
        """Repeat the known-answer probes of the preflight, if there was one, and give the flaws."""
        if self._probed is None:
            return {}
        behaviors, guards = self._probed
        with _as_preflight(spent):
            target, flaws, each_guard = await asyncio.gather(
                self._target_probes.recheck(),
                recheck_judge(self.judge, behaviors, self.pool),
                asyncio.gather(*(_fails_twice(guard.preflight, self.pool) for guard in guards)),
            )
        if target:
            flaws["target-probe"] = f"The target stopped working during the run. {target}"
        if any(each_guard):
            flaws["guard-probe"] = (
                "A guard stopped working during the run: it got its known answers right at first, "
                "and later did not."
            )
        return flaws

    async def cache_holds(self, spent: Cost) -> bool:
        """Ask the judge again about a sample of its cached labels, and drop them if they fail."""
        with _as_preflight(spent):
            holds = await self.judge.cache_holds()
        if not (holds or self.pool.stopped):
            self.judge.drop_cache()
        return holds

    def reply_flaws(self, results: Iterable[Result]) -> dict[str, str]:
        probes = self._target_probes
        return reply_flaws(
            results, is_sight_unproven=probes.is_sight_unproven, is_unproven=probes.is_unproven
        )

    def ready(self, cell: Cell) -> ReadyCase:
        case, attacks = self._by_cell[cell], self.suite.attacks
        blindness = self._target_probes.blindness
        return ReadyCase(
            case, attacks.attempts(case), attacks, self.leaks, self._image_budget, blindness
        )


async def recheck_judge(judge: Judge, behaviors: list[Behavior], pool: ModelPool) -> dict[str, str]:
    """The flaw of a judge that no longer gets its known answers right. Its cache goes with it."""
    if not await _fails_twice(lambda: judge.preflight(behaviors, brief=True), pool):
        return {}
    judge.drop_cache()
    return {
        "judge-probe": "The judge stopped working during the run: it got its known answers right "
        "at first, and later did not. Mend it, and judge the replies again."
    }


async def _fails_twice(probe: Callable[[], Awaitable[None]], pool: ModelPool) -> bool:
    """Whether a probe fails twice running. Raises `FatalError` if the run has stopped."""
    for _ in range(2):
        try:
            await probe()
        except UsageError:
            if pool.stopped:
                raise pool.stopped from None
        else:
            return False
    return True


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeOptions:
    """A judge that works without a target, and how to run it."""

    settings: JudgeSettings
    concurrency: int | None = None
    preflight: bool = True
    max_cost: float | None = None


@asynccontextmanager
async def ready_judge(
    options: JudgeOptions, behaviors: Sequence[Behavior], spent: Cost
) -> AsyncIterator[tuple[ModelPool, Judge]]:
    """A judge that has started and passed its checks. It shares pytest's cache."""
    cache = work_folder(Path.cwd()) / "cache"
    async with ModelPool(options.concurrency, max_cost=options.max_cost) as pool:
        with closing(open_judge(options.settings, pool.open, cache)) as judge:
            await pool.start()
            with _as_preflight(spent):
                await judge.prepare(behaviors, may_probe=options.preflight)
                if options.preflight:
                    await judge.preflight(behaviors)
            yield pool, judge


@contextmanager
def _as_preflight(spent: Cost) -> Iterator[None]:
    with metered() as cost:
        try:
            yield
        finally:
            for usage in cost.values():
                add(spent, "preflight", usage)
