"""Calls that are made once, however many callers ask for them.

Every caller is charged in full, so that its cost is what it would be if it ran alone.
"""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    CallError,
    Conversation,
    Cost,
    Image,
    Options,
    RejectedError,
    Reply,
)
from pytest_vlmguard.core.usage import add, charge, metered
from pytest_vlmguard.models.interface import Model, Wrapper

Value = TypeVar("Value")


class CallStore(Protocol):
    """Where the answers of a `CallCache` outlive the process."""

    def load(self, key: str, kind: type[Value]) -> tuple[Value, Cost] | None: ...

    def save(self, key: str, value: object, cost: Cost) -> None: ...


@dataclass(frozen=True, slots=True)
class _Answer:
    value: Any
    error: CallError | None
    cost: Cost


class CallCache:
    """Answers by key. `spent` collects the cost of the calls that are really made."""

    def __init__(
        self, spent: Cost | None = None, store: CallStore | None = None, *, keep_errors: bool = True
    ) -> None:
        self._spent = {} if spent is None else spent
        self._store = store
        self._keep_errors = keep_errors
        self._answers: dict[str, _Answer | asyncio.Task[_Answer]] = {}

    async def get(self, key: str, kind: type[Value], call: Callable[[], Awaitable[Value]]) -> Value:
        answer = self._answers.get(key)
        if answer is None and self._store and (stored := self._store.load(key, kind)):
            answer = self._answers[key] = _Answer(stored[0], None, stored[1])
        if answer is None:
            # In a context of its own, so that the first caller is not charged twice.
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

    async def _make(self, key: str, call: Callable[[], Awaitable[Any]]) -> _Answer:
        with metered() as cost:
            try:
                answer = _Answer(await call(), None, cost)
            except CallError as error:
                answer = _Answer(None, error, cost)
            finally:
                for role, usage in cost.items():
                    add(self._spent, role, usage)
        if self._store and not answer.error:
            self._store.save(key, answer.value, cost)
        if answer.error and not self._keep_errors:
            del self._answers[key]
        else:
            self._answers[key] = answer
        return answer


class Shared(Wrapper):
    """A model that answers each distinct call once. `scope` sets one case's calls apart."""

    def __init__(self, model: Model, cache: CallCache, scope: str) -> None:
        super().__init__(model)
        self._cache = cache
        self._scope = scope

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        said = [
            [message.role, *(p.data if isinstance(p, Image) else asdict(p) for p in message.parts)]
            for message in conversation
        ]
        key = call_key(self._scope, said, repr(replace(options, session="", is_retry=False)))
        return await self._cache.get(key, Reply, lambda: self.model(conversation, options))


def call_key(*parts: object) -> str:
    """A hash of JSON values and image files."""
    return hashlib.sha256(json.dumps(parts, default=_file_hash).encode()).hexdigest()[:32]


@lru_cache(maxsize=16)  # Each defence asks about the same images.
def _file_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
