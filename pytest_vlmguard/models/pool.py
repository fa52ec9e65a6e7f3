"""Models with their limits and retries: one alone for a service, or all those of a run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Self, TypeVar

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    CallError,
    Conversation,
    ErrorKind,
    FatalError,
    Options,
    Reply,
    TransientError,
    UsageError,
)
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.models.base import Backend
from pytest_vlmguard.models.budget import Budget, Budgeted
from pytest_vlmguard.models.interface import Model, Wrapper
from pytest_vlmguard.models.limiter import EndpointLimiter, Limited
from pytest_vlmguard.models.metering import Metered
from pytest_vlmguard.models.retries import EASY_REQUEST, Retrying, SuspensionChecked
from pytest_vlmguard.models.settings import ModelSettings
from pytest_vlmguard.models.spec import open_backend

Item = TypeVar("Item")

_WIND_DOWN_SECONDS = 3.0
_UNLIMITED = 1_000_000


def connect(role: str, settings: ModelSettings) -> Model:
    """The model that `settings` names, with its retries and its rate limit.

    It checks the spec and reads the key. Nothing is loaded or sent until the first call. Unlike a
    run's models, it takes any number of calls at once, and no failure stops it for good.
    """
    backend = open_backend(role, settings)
    limiter = EndpointLimiter(backend.capacity or _UNLIMITED)
    limited = Limited(Metered(backend, role, settings.price), limiter, settings)
    return Retrying(SuspensionChecked(limited), settings.retries)


class ModelPool:
    """The models of one run. They share a budget, and a fatal failure of one stops them all.

    `concurrency` caps the calls in flight to each address; `shards` machines share each rate limit
    and `max_cost`, which is in dollars.
    """

    def __init__(
        self,
        concurrency: int | None = None,
        max_calls: int | None = None,
        shards: int = 1,
        max_cost: float | None = None,
    ) -> None:
        self.stopped: FatalError | None = None
        self._concurrency = concurrency
        self._max_calls = max_calls
        self._shards = shards
        self._calls = 0
        self._budget = Budget(max_cost / shards, self._send_no_more) if max_cost else None
        self._limiters: dict[str, EndpointLimiter] = {}
        self._backends: list[Backend] = []
        self._deadline: asyncio.Timeout | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def addresses(self) -> list[str]:
        return list(self._limiters)

    def hidden_keys(self, role: str) -> list[str]:
        """What is masked in the replies of a role's models."""
        return [key for each in self._backends if each.role == role for key in each.hidden_keys]

    def open(self, role: str, settings: ModelSettings) -> Model:
        """The model for a role, with limits, retries and the budget around it."""
        backend = open_backend(role, settings)
        backend.before_resend = self.count_call
        self._backends.append(backend)
        cap = min(filter(None, (self._concurrency, backend.capacity)), default=None)
        limiter = self._limiters.setdefault(backend.address, EndpointLimiter(cap))
        counted_model: Model = _Counted(Metered(backend, role, settings.price), self)
        if self._budget and settings.price:
            counted_model = Budgeted(counted_model, self._budget, role)
        elif self._budget and settings.price is None and not backend.is_free:
            raise UsageError(
                f"max_cost is set, but the {role} has no price. Add price = {{ input = ..., "
                "output = ... } to its table, in dollars a million tokens, or zeros if it is free."
            )
        limited = Limited(counted_model, limiter, settings, self._shards)
        watched = _Watched(SuspensionChecked(limited), self, limiter, role)
        return Retrying(watched, settings.retries, lambda: self.stopped is not None, limiter)

    async def start(self) -> None:
        for backend in self._backends:
            await backend.start()

    async def close(self) -> None:
        await asyncio.gather(*(backend.close() for backend in self._backends))

    async def each(self, items: Iterable[Item], work: Callable[[Item], Awaitable[object]]) -> None:
        """Work on just enough items at once to keep every endpoint busy, so memory stays flat."""
        running: set[asyncio.Task[None]] = set()
        freed = asyncio.Event()

        async def run(item: Item) -> None:
            try:
                await work(item)
            finally:
                running.discard(asyncio.current_task())
                freed.set()

        try:
            async with asyncio.timeout(None) as self._deadline, asyncio.TaskGroup() as group:
                for item in items:
                    while len(running) >= self._window():
                        freed.clear()
                        await freed.wait()
                    if self.stopped:
                        break
                    running.add(group.create_task(run(item)))
                    # Calls that are built side by side all leave when the last is ready.
                    await asyncio.sleep(0)
        except ExceptionGroup as failures:
            raise self.stopped or failures.exceptions[0] from None
        except TimeoutError:
            pass  # Only `stop` sets the deadline.
        finally:
            self._deadline = None
        if self.stopped:
            raise self.stopped

    def stop(self, error: FatalError) -> None:
        """Send nothing more, and give the calls in flight a moment to end."""
        if not self.stopped and self._deadline:
            self._deadline.reschedule(asyncio.get_running_loop().time() + _WIND_DOWN_SECONDS)
        self.stopped = self.stopped or error

    def count_call(self) -> None:
        """Count a call against the budget, or raise if it must not be sent."""
        if self._calls == self._max_calls:
            self._send_no_more(
                FatalError("max_calls reached", f"{counted(self._calls, 'call')} made")
            )
        self.refuse_if_stopped()
        self._calls += 1

    def refuse_if_stopped(self) -> None:
        if self.stopped:
            raise FatalError("run stopped", str(self.stopped), kind=ErrorKind.NOT_SENT)

    def _send_no_more(self, error: FatalError) -> None:
        """Stop with no deadline, as the calls in flight are paid for."""
        self.stopped = self.stopped or error

    def _window(self) -> int:
        return 4 + 2 * sum(limiter.concurrency.limit for limiter in self._limiters.values())


class _Counted(Wrapper):
    """A model whose calls come out of the pool's budget."""

    def __init__(self, model: Model, pool: ModelPool) -> None:
        super().__init__(model)
        self._pool = pool

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        self._pool.count_call()
        return await self.model(conversation, options)


class _Watched(Wrapper):
    """A model that stops the pool when it fails for good, or when its endpoint is dead."""

    def __init__(self, model: Model, pool: ModelPool, limiter: EndpointLimiter, role: str) -> None:
        super().__init__(model)
        self._pool = pool
        self._limiter = limiter
        self._role = role

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        try:
            self._pool.refuse_if_stopped()  # At once, rather than after a wait for a slot.
            return await self.model(conversation, options)
        except FatalError as error:
            error.role = options.step or self._role
            self._pool.stop(error)
            raise
        except TransientError:
            await self._stop_if_dead(options)
            raise

    async def _stop_if_dead(self, options: Options) -> None:
        """A few cases that always fail look like an outage too. An easy request tells which."""
        async with self._limiter.probing:
            try:
                if self._limiter.seems_dead and not self._pool.stopped:
                    await self.model(EASY_REQUEST, replace(options, session="", is_retry=True))
            except CallError as error:
                if self._limiter.seems_dead:
                    is_throttled = error.kind is ErrorKind.RATE_LIMITED
                    state = "stays over its rate limit" if is_throttled else "does not answer"
                    cause = f"the {self._role} at {self.address} {state}"
                    self._pool.stop(FatalError(cause, str(error), raw=error.raw))
