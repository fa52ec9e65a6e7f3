"""The way to one endpoint, shared by every role that it serves."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from pytest_vlmguard.core import CallError, TransientError
from pytest_vlmguard.engine.level import Level

_MISSES_OF_A_DEAD_ENDPOINT = 5
_GRACE_SECONDS = 5.0
_OUTAGE_SECONDS = 30.0


class Lane:
    """Limits the calls in flight and their rate, and notices when nothing works."""

    def __init__(self, cap: int | None) -> None:
        self.level = Level(cap)
        self.interval = 0.0
        self.probing = asyncio.Lock()
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[bool]] = deque()
        self._opens_at = 0.0
        self._answered_at = -math.inf
        self._misses = 0
        self._failing_since = math.inf

    @property
    def seems_dead(self) -> bool:
        """One that has worked gets a few seconds to come back, and one behind a gateway more."""
        if monotonic() - self._failing_since > _OUTAGE_SECONDS:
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
            round, started = self.level.round, monotonic()
            yield
        except CallError as error:
            transient = error if isinstance(error, TransientError) else None
            if transient and transient.overloaded:
                self.level.overloaded(round)
            self._note(transient)
            raise
        else:
            self._note(None)
            if filled:
                self.level.answered(round, monotonic() - started, timeout)
        finally:
            self._leave()

    def _note(self, failure: TransientError | None) -> None:
        if failure and failure.silent:
            self._misses += 1
        else:
            self._misses, self._answered_at = 0, monotonic()
        alive = failure is None or failure.cause == "HTTP 429"
        self._failing_since = math.inf if alive else min(self._failing_since, monotonic())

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
        while self._waiting and self._in_flight < self.level.limit:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._in_flight += 1
                turn.set_result(self._in_flight == self.level.limit)
