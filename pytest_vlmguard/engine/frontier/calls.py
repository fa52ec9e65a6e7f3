"""Models, guards and a judge that make each call once, however many defences ask for it.

Every asker is charged in full, so a defence's cost is what it would be if it ran alone.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Hashable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, TypeVar

from pytest_vlmguard.core import Behavior, CallError, Cost, GuardCheck, RejectedError, Stimulus
from pytest_vlmguard.core.usage import add, charge, metered
from pytest_vlmguard.defenses import Guard
from pytest_vlmguard.judges import Judge, Verdict
from pytest_vlmguard.models import Model, Reply, Request

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class _Answer:
    value: Any
    error: CallError | None
    cost: Cost


class Memo:
    """`spent` collects the cost of the calls that are really made. Without it none is counted."""

    def __init__(self, spent: Cost | None = None, *, keep_errors: bool = True) -> None:
        self._spent = {} if spent is None else spent
        self._keep_errors = keep_errors
        self._answers: dict[Hashable, _Answer | asyncio.Task[_Answer]] = {}

    async def get(self, key: Hashable, call: Callable[[], Awaitable[Value]]) -> Value:
        answer = self._answers.get(key)
        if answer is None:
            # In a context of its own, so that the first asker is not charged twice.
            answer = asyncio.create_task(self._make(key, call), context=Context())
            self._answers[key] = answer
        if isinstance(answer, asyncio.Task):
            answer = await answer
        for role, usage in answer.cost.items():
            charge(role, usage)
        if answer.error:
            raise answer.error.with_traceback(None)
        value: Value = answer.value
        return value

    def forget_errors(self) -> None:
        """Let failed calls be made again. An error's traceback would also hold on to images."""
        for key, answer in list(self._answers.items()):
            if isinstance(answer, _Answer) and answer.error:
                if isinstance(answer.error, RejectedError):
                    answer.error.__traceback__ = answer.error.__context__ = None
                else:
                    del self._answers[key]

    async def _make(self, key: Hashable, call: Callable[[], Awaitable[Any]]) -> _Answer:
        with metered() as cost:
            try:
                answer = _Answer(await call(), None, cost)
            except CallError as error:
                answer = _Answer(None, error, cost)
            finally:
                for role, usage in cost.items():
                    add(self._spent, role, usage)
        if answer.error and not self._keep_errors:
            del self._answers[key]
        else:
            self._answers[key] = answer
        return answer


@dataclass(frozen=True, slots=True)
class SharedModel:
    """For one case, whose images are always the same and so need no place in the key."""

    model: Model
    memo: Memo

    @property
    def identity(self) -> dict[str, Any]:
        return self.model.identity

    async def __call__(self, request: Request) -> Reply:
        return await self.memo.get((request.step, request.text), lambda: self.model(request))


class SharedJudge(Judge):
    """For one case."""

    def __init__(self, judge: Judge, memo: Memo) -> None:
        self.refusal_only = judge.refusal_only  # type: ignore[misc]
        self._judge = judge
        self._memo = memo

    async def __call__(self, behavior: Behavior, reply: str) -> Verdict:
        return await self._memo.get(("judge", reply), lambda: self._judge(behavior, reply))


class SharedFormat:
    """A guard's own verdicts for one case. `run` holds them for all cases, by hash.

    A failure is kept only here, so that each defence meets it and no other case does.
    """

    def __init__(self, guard: Guard, run: Memo) -> None:
        self.scores: list[float] = []
        """Those given since it was last cleared."""
        self.sees_images = guard.format.sees_images
        self.general = guard.format.general
        self._guard = guard
        self._case = Memo()
        self._run = run

    @property
    def identity(self) -> dict[str, Any]:
        return self._guard.format.identity

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        key = stimulus.text, len(stimulus.images)
        check = await self._case.get(key, lambda: self._ask(stimulus))
        if check.score is not None:
            self.scores.append(check.score)
        return check

    async def _ask(self, stimulus: Stimulus) -> GuardCheck:
        parts = stimulus.text.encode(errors="surrogatepass"), *stimulus.images
        key = self._guard.name, b"".join(hashlib.sha256(part).digest()[:16] for part in parts)
        return await self._run.get(key, lambda: self._guard.format(stimulus))
