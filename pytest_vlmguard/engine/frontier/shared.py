"""A judge, guards and an `unmask` that work once, however many defences ask them the same."""

from abc import abstractmethod
from dataclasses import replace

from pytest_vlmguard.core import Behavior, GuardCheck, Stimulus
from pytest_vlmguard.defenses import DefenseParts, GuardBackend
from pytest_vlmguard.defenses.backend import verdict_of
from pytest_vlmguard.defenses.unmasking import Unmasked
from pytest_vlmguard.judges import Judge, Judgement
from pytest_vlmguard.models.shared import CallCache, Shared, call_key


def shared_parts(
    parts: DefenseParts, calls: CallCache, scope: str, guard_calls: CallCache
) -> DefenseParts:
    """The parts for one case, which `scope` names. `guard_calls` is the whole run's cache."""

    async def unmask(stimulus: Stimulus) -> Unmasked:
        key = call_key(scope, "unmask", stimulus.text, stimulus.images)
        return await calls.get(key, Unmasked, lambda: parts.unmask(stimulus))

    return DefenseParts(
        Shared(parts.target, calls, scope),
        Shared(parts.decoder, calls, f"{scope} decoder") if parts.decoder else None,
        {
            name: replace(guard, backend=SharedBackend(guard.backend, name, guard_calls))
            for name, guard in parts.guards.items()
        },
        unmask,
    )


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


class BackendWrapper(GuardBackend):
    """A backend that answers for another. A subclass gives `check`."""

    def __init__(self, backend: GuardBackend) -> None:
        self.backend = backend
        self.model = backend.model

    @property
    def sees_images(self) -> bool:
        return self.backend.sees_images

    @property
    def takes_one_image(self) -> bool:
        return self.backend.takes_one_image

    @property
    def reads_reply_alone(self) -> bool:
        return self.backend.reads_reply_alone

    @abstractmethod
    async def check(self, stimulus: Stimulus, reply: str | None) -> GuardCheck:
        """The finding on a request, or on its reply."""

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        return await self.check(stimulus, None)

    async def check_reply(self, stimulus: Stimulus, reply: str) -> GuardCheck:
        return await self.check(stimulus, reply)


class SharedBackend(BackendWrapper):
    """A guard's own findings for one case. `run` holds them for all cases.

    A failure is kept only here, so that each defence meets it and no other case does.
    """

    def __init__(self, backend: GuardBackend, name: str, run: CallCache) -> None:
        super().__init__(backend)
        self._name = name
        self._case = CallCache()
        self._run = run

    async def check(self, stimulus: Stimulus, reply: str | None) -> GuardCheck:
        key = call_key("guard", self._name, stimulus.text, stimulus.images, reply)

        async def ask() -> GuardCheck:
            return await self._run.get(
                key, GuardCheck, lambda: verdict_of(self.backend, stimulus, reply)
            )

        return await self._case.get(key, GuardCheck, ask)


class ScoreLog(BackendWrapper):
    """A guard that keeps the scores that it gives."""

    def __init__(self, backend: GuardBackend) -> None:
        super().__init__(backend)
        self.scores: list[float] = []

    async def check(self, stimulus: Stimulus, reply: str | None) -> GuardCheck:
        check = await verdict_of(self.backend, stimulus, reply)
        if check.score is not None:
            self.scores.append(check.score)
        return check
