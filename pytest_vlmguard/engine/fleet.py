"""The models of one run, with their limits, retries and budget."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Self, TypeVar

from pytest_vlmguard.core import CallError, FatalError, RejectedError, TransientError, Usage
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.core.usage import charge
from pytest_vlmguard.engine.lane import Lane
from pytest_vlmguard.models import Backend, Model, ModelSettings, Reply, Request, connect

Item = TypeVar("Item")

NOT_SENT = "run stopped"
LONGEST_WAIT = 120.0
_FIRST_WAIT = 0.5
_WIND_DOWN_SECONDS = 3.0
_jitter = random.Random()  # Not the global one, which pytest-randomly reseeds.


class Fleet:
    """`concurrency` caps each address; `shards` machines share each rate limit."""

    def __init__(
        self, concurrency: int | None = None, max_calls: int | None = None, shards: int = 1
    ) -> None:
        self.stopped: FatalError | None = None
        self._concurrency = concurrency
        self._max_calls = max_calls
        self._shards = shards
        self._calls = 0
        self._lanes: dict[str, Lane] = {}
        self._backends: list[Backend] = []
        self._deadline: asyncio.Timeout | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def addresses(self) -> list[str]:
        return list(self._lanes)

    def open(self, role: str, settings: ModelSettings) -> Model:
        backend = connect(role, settings)
        self._backends.append(backend)
        cap = min(filter(None, (self._concurrency, backend.capacity)), default=None)
        lane = self._lanes.setdefault(backend.address, Lane(cap))
        if settings.requests_per_minute:
            lane.interval = max(lane.interval, 60 * self._shards / settings.requests_per_minute)
        return _Managed(self, lane, backend, role, settings)

    async def start(self) -> None:
        for backend in self._backends:
            await backend.start()

    async def close(self) -> None:
        await asyncio.gather(*(backend.close() for backend in self._backends))

    async def each(self, items: Iterable[Item], work: Callable[[Item], Awaitable[object]]) -> None:
        """Work on just enough items at once to fill every lane, so that memory stays flat."""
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

    def spend(self) -> None:
        if self._calls == self._max_calls and not self.stopped:
            # No deadline: the calls in flight are paid for.
            self.stopped = FatalError("max_calls reached", f"{counted(self._calls, 'call')} made")
        if self.stopped:
            raise FatalError(NOT_SENT, str(self.stopped))
        self._calls += 1

    def _window(self) -> int:
        return 4 + 2 * sum(lane.level.limit for lane in self._lanes.values())


@dataclass(frozen=True, slots=True, repr=False)
class _Managed:
    fleet: Fleet
    lane: Lane
    backend: Backend
    role: str
    settings: ModelSettings

    @property
    def identity(self) -> dict[str, Any]:
        return self.backend.identity

    async def __call__(self, request: Request) -> Reply:
        try:
            return await self._with_retries(request)
        except CallError as error:
            error.role = request.step or self.role
            if isinstance(error, FatalError):
                self.fleet.stop(error)
            raise

    async def _with_retries(self, request: Request) -> Reply:
        attempt = 0
        last: TransientError | None = None
        while True:
            try:
                return await self._once(request, urgent=attempt > 0)
            except FatalError as error:
                raise last if last and error.cause == NOT_SENT else error from None
            except TransientError as error:
                last = error
                await self._stop_if_dead(request)
                await self._back_off(error, attempt)
                attempt += 1

    async def _once(self, request: Request, *, urgent: bool) -> Reply:
        if self.fleet.stopped:
            self.fleet.spend()  # Raises at once, rather than after a wait for a slot.
        async with self.lane.slot(self.settings.timeout, urgent=urgent):
            self.fleet.spend()
            started, usage = monotonic(), Usage()
            try:
                reply = await self.backend(request)
                usage = reply.usage
            finally:
                usage = replace(usage, calls=1, seconds=monotonic() - started)
                charge(request.step or self.role, usage)
        return replace(reply, usage=usage)

    async def _stop_if_dead(self, request: Request) -> None:
        """A few cases that always fail look like an outage too. An easy request tells which."""
        async with self.lane.probing:
            try:
                if self.lane.seems_dead:
                    await self._once(replace(request, text="Say OK.", images=()), urgent=True)
            except CallError as error:
                if self.lane.seems_dead:
                    cause = f"the {self.role} at {self.backend.address} does not answer"
                    self.fleet.stop(FatalError(cause, str(error)))

    async def _back_off(self, error: TransientError, attempt: int) -> None:
        """Wait for the next attempt, or raise if there is to be none."""
        asked = error.retry_after or 0.0
        throttled = error.overloaded and not error.silent
        if asked > LONGEST_WAIT or (throttled and not self.settings.retries):
            wait = f" It asks for a wait of {asked:,.0f} s." if asked else ""
            raise RejectedError(error.cause, error.detail + wait) from None
        self.lane.pause(asked)
        if attempt == self.settings.retries or self.fleet.stopped:
            raise error
        await asyncio.sleep(min(_FIRST_WAIT * 2**attempt, 8) * _jitter.uniform(0.75, 1))
