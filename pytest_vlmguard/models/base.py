"""What every backend shares."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.replies import finish
from pytest_vlmguard.models.settings import DEFAULT_MAX_TOKENS, ModelSettings
from pytest_vlmguard.models.tools import Tool, inferred_tools, read_tools, tool_names

TOP_LOGPROBS = 20


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Call:
    """One call, with the model's settings and the caller's options worked in."""

    conversation: Conversation
    """With the system prompt, if there is one."""
    options: Options
    max_tokens: int
    temperature: float
    own_tools: tuple[Tool, ...]
    """The tools that the user gave the model."""
    inferred_tools: tuple[Tool, ...]
    """Definitions of the others that the conversation has called."""
    before_resend: Callable[[], None]
    """To be called before each request after the first. It raises if no more may be sent."""

    @property
    def tools(self) -> list[Tool]:
        return [*self.own_tools, *self.inferred_tools]


class Backend(ABC):
    """A bare model: one attempt for each call, with no limit and no retry.

    It starts once, however many calls arrive together, and checks every reply.
    """

    capacity: int | None = None
    """How many calls to keep in flight, if the backend knows best, as one that batches does."""
    if_empty = "the model wrote nothing."
    is_free = False
    """Whether it runs on this machine, so that a budget needs no price for it."""

    def __init__(self, role: str, settings: ModelSettings, *, name: str, address: str) -> None:
        self.role = role
        self.settings = settings
        self.name = name
        self.address = address
        self.before_resend: Callable[[], None] = lambda: None
        self._weights: dict[str, str] = {}
        self._starting: asyncio.Task[None] | None = None

    def __repr__(self) -> str:
        return f"<{self.role} at {self.address}>"

    @property
    def identity(self) -> dict[str, Any]:
        return self.settings.identify(self.name) | self._weights

    @property
    def chat_endpoint(self) -> Endpoint | None:
        return None

    @property
    def hidden_keys(self) -> Sequence[str]:
        """What is masked in its replies before anything reads them."""
        return ()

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
        call = self._call(conversation, options)
        return finish(
            await self.deliver(call),
            under_test=self.role == "target",
            tools=tool_names(call.tools),
            if_empty=self.if_empty,
        )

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
    async def deliver(self, call: Call) -> Reply:
        """The reply as it came, which may be empty or hold reasoning."""

    @abstractmethod
    async def _stop(self) -> None:
        """Undo `_start`, however far that got."""

    def _call(self, conversation: Conversation, options: Options) -> Call:
        settings = self.settings
        is_bare = options.bare or options.route != "chat"
        tools = () if is_bare else read_tools(settings.tools)
        tools = tools if options.tools is None else tuple(options.tools)
        temperature = settings.temperature if options.temperature is None else options.temperature
        return Call(
            conversation=_under("" if is_bare else settings.system_prompt, conversation),
            options=options,
            max_tokens=settings.max_tokens or options.max_tokens or DEFAULT_MAX_TOKENS,
            temperature=temperature,
            own_tools=tools,
            inferred_tools=inferred_tools(conversation, tools),
            before_resend=self.before_resend,
        )

    def _timed_out(self, seconds: float) -> TransientError:
        detail = f"no reply from {self.address} in {seconds:g} s (see `timeout`)"
        return TransientError("timeout", detail, hides_reply=True, overloaded=True, silent=True)


def _under(system: str, conversation: Conversation) -> Conversation:
    """The conversation under a system prompt, which goes ahead of any that it brings."""
    if not system:
        return conversation
    if conversation[0].role == "system":  # Many chat templates take only one.
        system, conversation = f"{system}\n\n{conversation[0].text}", conversation[1:]
    return Message.of("system", system), *conversation
