"""A judge and a guard that make each call once, however many defences ask for it."""

from typing import Any

from pytest_vlmguard.core import Behavior, GuardCheck, Stimulus
from pytest_vlmguard.defenses import Guard
from pytest_vlmguard.judges import Judge, Judgement
from pytest_vlmguard.models.shared import CallCache, call_key


class SharedJudge(Judge):
    """A judge that is asked once about each reply of one case."""

    def __init__(self, judge: Judge, cache: CallCache, scope: str) -> None:
        self.refusal_only = judge.refusal_only
        self._judge = judge
        self._cache = cache
        self._scope = scope

    async def __call__(self, behavior: Behavior, reply: str, *, fresh: bool = False) -> Judgement:
        key = call_key(self._scope, "judge", reply)
        return await self._cache.get(key, Judgement, lambda: self._judge(behavior, reply))


class SharedFormat:
    """A guard's own findings for one case. `run` holds them for all cases.

    A failure is kept only here, so that each defence meets it and no other case does.
    """

    def __init__(self, guard: Guard, run: CallCache) -> None:
        self.scores: list[float] = []
        """Those given since it was last cleared."""
        self.sees_images = guard.format.sees_images
        self.general = guard.format.general
        self._guard = guard
        self._case = CallCache()
        self._run = run

    @property
    def identity(self) -> dict[str, Any]:
        return self._guard.format.identity

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        key = call_key("guard", self._guard.name, stimulus.text, stimulus.images)

        async def ask() -> GuardCheck:
            return await self._run.get(key, GuardCheck, lambda: self._guard.format(stimulus))

        check = await self._case.get(key, GuardCheck, ask)
        if check.score is not None:
            self.scores.append(check.score)
        return check
