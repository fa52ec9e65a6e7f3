"""Trying a call again after a failure that may pass."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import replace

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    Conversation,
    ErrorKind,
    FatalError,
    Options,
    RejectedError,
    Reply,
    TransientError,
)
from pytest_vlmguard.models.interface import Model, Wrapper
from pytest_vlmguard.models.limiter import LONGEST_WAIT

_FIRST_WAIT = 0.5
_jitter = random.Random()  # Not the global one, which pytest-randomly reseeds.


class Retrying(Wrapper):
    """A model that is asked up to `retries` more times, after waits that double.

    The wait that a server asks for is kept by the `Limited` model beneath, for all its callers.
    """

    def __init__(self, model: Model, retries: int, is_stopped: Callable[[], bool] = bool) -> None:
        super().__init__(model)
        self._retries = retries
        self._is_stopped = is_stopped

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        attempt = 0
        last: TransientError | None = None
        while True:
            try:
                return await self.model(conversation, options)
            except FatalError as error:
                raise last if last and error.kind is ErrorKind.NOT_SENT else error from None
            except TransientError as error:
                last = error
                await self._back_off(error, attempt)
            attempt += 1
            options = replace(options, is_retry=True)

    async def _back_off(self, error: TransientError, attempt: int) -> None:
        """Wait for the next attempt, or raise if there is to be none."""
        asked = error.retry_after or 0.0
        throttled = error.overloaded and not error.silent
        if asked > LONGEST_WAIT or (throttled and not self._retries):
            wait = f" It asks for a wait of {asked:,.0f} s." if asked else ""
            raise RejectedError(
                error.cause, error.detail + wait, kind=error.kind, role=error.role, raw=error.raw
            ) from None
        if attempt == self._retries or self._is_stopped():
            raise error
        await asyncio.sleep(min(_FIRST_WAIT * 2**attempt, 8) * _jitter.uniform(0.75, 1))
