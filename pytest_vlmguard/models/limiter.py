"""Limits on the calls to one endpoint, shared by every role that it serves."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    CallError,
    Conversation,
    ErrorKind,
    Options,
    Reply,
    TransientError,
)
from pytest_vlmguard.models.concurrency import AdaptiveConcurrency
from pytest_vlmguard.models.interface import Model, Wrapper
from pytest_vlmguard.models.settings import ModelSettings

LONGEST_WAIT = 120.0
"""The most seconds that are spent on a server's request to wait."""
_MISSES_OF_A_DEAD_ENDPOINT = 5
_GRACE_SECONDS = 5.0
_OUTAGE_SECONDS = 30.0
_THROTTLED_SECONDS = 65.0
"""Most rate limits count by the minute, so one that lasts longer is not about to lift."""
_LONGEST_UNASKED_PAUSE = 5.0


class EndpointLimiter:
    """Limits the calls in flight and their rate, and notices when nothing works."""

    def __init__(self, cap: int | None) -> None:
        self.concurrency = AdaptiveConcurrency(cap)
        self.interval = 0.0
        self.probing = asyncio.Lock()
        self.served = 0
        """How many calls have got past the endpoint's rate limit."""
        self._in_flight = 0
        self._throttled_since = math.inf
        self._waiting: deque[asyncio.Future[bool]] = deque()
        self._opens_at = 0.0
        self._answered_at = -math.inf
        self._misses = 0
        self._failing_since = math.inf

    @property
    def seems_dead(self) -> bool:
        """Whether nothing has worked for a while.

        An endpoint that has answered gets a few seconds to return; behind a gateway, longer.
        """
        if monotonic() - self._failing_since > _OUTAGE_SECONDS:
            return True
        if monotonic() - self._throttled_since > _THROTTLED_SECONDS:
            return True
        overdue = monotonic() - self._answered_at > _GRACE_SECONDS
        return self._misses >= _MISSES_OF_A_DEAD_ENDPOINT and overdue

    def pause(self, seconds: float) -> None:
        self._opens_at = max(self._opens_at, monotonic() + seconds)

    @asynccontextmanager
    async def slot(self, timeout: float, *, urgent: bool) -> AsyncIterator[None]:
        """Hold one place for one attempt, and learn from how it ends."""
        filled = await self._enter(urgent)
        try:
            while (wait := self._opens_at - monotonic()) > 0:
                await asyncio.sleep(wait)
            self.pause(self.interval)
            round, started = self.concurrency.round, monotonic()
            yield
        except CallError as error:
            transient = error if isinstance(error, TransientError) else None
            if transient and transient.overloaded:
                self.concurrency.overloaded(round)
            if transient and (asked := transient.retry_after or 0.0) <= LONGEST_WAIT:
                self.pause(asked)
            self._note(transient)
            raise
        else:
            self._note(None)
            if filled:
                self.concurrency.answered(round, monotonic() - started, timeout)
        finally:
            self._leave()

    def _note(self, failure: TransientError | None) -> None:
        now = monotonic()
        if failure and (failure.silent or (failure.retry_after or 0.0) > LONGEST_WAIT):
            self._misses += 1
        else:
            self._misses, self._answered_at = 0, now
        is_throttled = failure is not None and failure.kind is ErrorKind.RATE_LIMITED
        alive = failure is None or is_throttled
        self._failing_since = math.inf if alive else min(self._failing_since, now)
        if not is_throttled:
            self.served += 1
            self._throttled_since = math.inf
        elif failure:
            self._throttled_since = min(self._throttled_since, now)
            if not failure.retry_after:
                self.pause(min((now - self._throttled_since) / 4, _LONGEST_UNASKED_PAUSE))

    async def _enter(self, urgent: bool) -> bool:
        """Wait for a place, and say whether it was the last free one."""
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.insert(0 if urgent else len(self._waiting), turn)
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._leave()
            raise

    def _leave(self) -> None:
        self._in_flight -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._in_flight < self.concurrency.limit:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._in_flight += 1
                turn.set_result(self._in_flight == self.concurrency.limit)


class Limited(Wrapper):
    """A model whose calls wait for their turn. `shards` machines share its rate limit."""

    def __init__(
        self, model: Model, limiter: EndpointLimiter, settings: ModelSettings, shards: int = 1
    ) -> None:
        super().__init__(model)
        self._limiter = limiter
        self._timeout = settings.timeout
        if settings.requests_per_minute:
            limiter.interval = max(limiter.interval, 60 * shards / settings.requests_per_minute)

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        async with self._limiter.slot(self._timeout, urgent=options.is_retry):
            return await self.model(conversation, options)
