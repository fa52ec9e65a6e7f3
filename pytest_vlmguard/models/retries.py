"""Trying a call again after a failure that may pass."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import replace

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    CallError,
    Conversation,
    ErrorKind,
    FatalError,
    Options,
    RejectedError,
    Reply,
    Request,
    TransientError,
)
from pytest_vlmguard.models.http.failures import BlockOrSuspension
from pytest_vlmguard.models.interface import Model, Wrapper
from pytest_vlmguard.models.limiter import LONGEST_WAIT, EndpointLimiter

EASY_REQUEST = Request("Say OK.")
_FIRST_WAIT = 0.5
_jitter = random.Random()  # Not the global one, which pytest-randomly reseeds.


class Retrying(Wrapper):
    """A model that is asked up to `retries` more times, after waits that double.

    The wait that a server asks for is kept by the `Limited` model beneath, for all its callers.
    Given that `limiter`, a rate limit that lets no call through is waited out until `is_stopped`.
    """

    def __init__(
        self,
        model: Model,
        retries: int,
        is_stopped: Callable[[], bool] = bool,
        limiter: EndpointLimiter | None = None,
    ) -> None:
        super().__init__(model)
        self._retries = retries
        self._is_stopped = is_stopped
        self._limiter = limiter

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        attempt = spent = 0
        served = self._served
        last: TransientError | None = None
        while True:
            try:
                return await self.model(conversation, options)
            except FatalError as error:
                raise last if last and error.kind is ErrorKind.NOT_SENT else error from None
            except TransientError as error:
                last = error
                is_shut = self._limiter and error.kind is ErrorKind.RATE_LIMITED
                spent += not (is_shut and served == self._served)
                served = self._served
                await self._back_off(error, attempt, is_last=spent > self._retries)
            attempt += 1
            options = replace(options, is_retry=True)

    @property
    def _served(self) -> int:
        return self._limiter.served if self._limiter else 0

    async def _back_off(self, error: TransientError, attempt: int, *, is_last: bool) -> None:
        """Wait for the next attempt, or raise if there is to be none."""
        asked = error.retry_after or 0.0
        throttled = error.overloaded and not error.silent
        if asked > LONGEST_WAIT or (throttled and not self._retries):
            wait = f" It asks for a wait of {asked:,.0f} s." if asked else ""
            raise RejectedError(
                error.cause, error.detail + wait, kind=error.kind, role=error.role, raw=error.raw
            ) from None
        if is_last or not self._retries or self._is_stopped():
            raise error
        await asyncio.sleep(min(_FIRST_WAIT * 2 ** min(attempt, 4), 8) * _jitter.uniform(0.75, 1))


class SuspensionChecked(Wrapper):
    """A model that tells one request's block from a suspended account, by asking something easy."""

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        try:
            return await self.model(conversation, options)
        except BlockOrSuspension as error:
            easy = Options(bare=True, step=options.step, is_retry=True)
            try:
                if (await self.model(EASY_REQUEST, easy)).blocked:
                    raise error
            except CallError as failure:
                if failure.kind is not ErrorKind.NO_TEXT:  # That one was served.
                    raise
            return Reply(blocked=error.signal)
