"""What every backend shares."""

import asyncio
from abc import ABC, abstractmethod
from typing import Any

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    Conversation,
    ErrorKind,
    Message,
    Options,
    RejectedError,
    Reply,
    TransientError,
)
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.models.replies import finish
from pytest_vlmguard.models.settings import DEFAULT_MAX_TOKENS, ModelSettings

TOP_LOGPROBS = 20


class Backend(ABC):
    """A bare model: one attempt for each call, with no limit and no retry.

    It starts once, however many calls arrive together, and checks every reply.
    """

    capacity: int | None = None
    """How many calls to keep in flight, if the backend knows best, as one that batches does."""
    if_empty = "the model wrote nothing."

    def __init__(self, role: str, settings: ModelSettings, *, name: str, address: str) -> None:
        self.role = role
        self.settings = settings
        self.name = name
        self.address = address
        self._weights: dict[str, str] = {}
        self._starting: asyncio.Task[None] | None = None

    def __repr__(self) -> str:
        return f"<{self.role} at {self.address}>"

    @property
    def identity(self) -> dict[str, Any]:
        return self.settings.identify(self.name) | self._weights

    async def start(self) -> None:
        self._starting = self._starting or asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        if options.route == "completions" and images_in(conversation):
            detail = "the completions route takes only text."
            raise RejectedError("images not supported", detail, kind=ErrorKind.NO_IMAGES)
        await self.start()
        delivered = await self.deliver(conversation, options)
        return finish(delivered, under_test=self.role == "target", if_empty=self.if_empty)

    async def close(self) -> None:
        if starting := self._starting:
            self._starting = None
            starting.cancel()
            try:
                await asyncio.gather(starting, return_exceptions=True)
            finally:
                await self._stop()

    @abstractmethod
    async def _start(self) -> None: ...

    @abstractmethod
    async def deliver(self, conversation: Conversation, options: Options) -> Reply:
        """The reply as it came, which may be empty or hold reasoning."""

    @abstractmethod
    async def _stop(self) -> None:
        """Undo `_start`, however far that got."""

    def _max_tokens(self, options: Options) -> int:
        return self.settings.max_tokens or options.max_tokens or DEFAULT_MAX_TOKENS

    def _with_system(self, conversation: Conversation, options: Options) -> Conversation:
        """The conversation under the model's own system prompt, ahead of any that it brings."""
        system = self.settings.system_prompt
        if not system or options.bare or options.route != "chat":
            return conversation
        if conversation[0].role == "system":  # Many chat templates take only one.
            system, conversation = f"{system}\n\n{conversation[0].text}", conversation[1:]
        return Message.of("system", system), *conversation

    def _timed_out(self, seconds: float) -> TransientError:
        detail = f"no reply from {self.address} in {seconds:g} s (see `timeout`)"
        return TransientError("timeout", detail, hides_reply=True, overloaded=True, silent=True)
