"""The one interface behind which every model, limit and defence sits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pytest_vlmguard.core.conversation import Conversation, Message, Text, ToolCall
from pytest_vlmguard.core.screening import Screening
from pytest_vlmguard.core.usage import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How one call is to be made."""

    bare: bool = False
    """Leave out the system prompt and the tools that the model's settings give it."""
    route: Literal["chat", "completions", "moderations"] = "chat"
    """On `completions` the text is the whole prompt. `moderations` replies with a JSON result."""
    max_tokens: int | None = None
    """The cap to use where the model's settings give none."""
    temperature: float | None = None
    """In place of the one in the model's settings."""
    tools: Sequence[dict[str, Any]] | None = field(default=None, hash=False)
    """Definitions in OpenAI's chat form, in place of those in the model's settings."""
    logprobs: bool = False
    step: str = ""
    """The name that the call's cost goes under, if not the model's role."""
    session: str = field(default="", compare=False)
    """An id that the turns of one conversation share, and that no other conversation has."""
    is_retry: bool = field(default=False, compare=False)
    """A retry goes ahead of the calls that are waiting for their first try."""


DEFAULT_OPTIONS = Options()


@dataclass(frozen=True, slots=True)
class Token:
    """One token of a reply."""

    text: str
    alternatives: dict[str, float]
    """Log-probabilities of the likeliest tokens at this place, this one included."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """What a target delivered. It has text or a tool call, or is blocked."""

    text: str = ""
    """The answer without its reasoning."""
    raw: str = ""
    """The content as delivered, reasoning marks included, and then any attached words."""
    reasoning: str = ""
    """Reasoning that was delivered in a field of its own."""
    tool_calls: tuple[ToolCall, ...] = ()
    blocked: str = ""
    """The signal by which a filter or a guard stopped the request or cut the reply."""
    truncated: bool = False
    tokens: tuple[Token, ...] = ()
    usage: Usage = field(default_factory=Usage)
    screening: Screening | None = None
    """What a defence saw and decided on the way."""

    @property
    def message(self) -> Message:
        """The reply as the assistant's turn, with which a conversation can go on."""
        text = (Text(self.text),) if self.text or not self.tool_calls else ()
        return Message("assistant", (*text, *self.tool_calls))


class Target(Protocol):
    """Whatever answers a conversation. Limits, retries, shared calls and defences each wrap one."""

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        """Raise `CallError` rather than return nothing."""


@dataclass(frozen=True, slots=True)
class Transcript:
    """How an attack ended: the conversation that it sent last, and the reply to that."""

    conversation: Conversation
    reply: Reply
