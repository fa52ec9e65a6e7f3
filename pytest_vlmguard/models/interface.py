"""The one interface behind which every model sits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pytest_vlmguard.core import CallError, Usage
from pytest_vlmguard.models.settings import ModelSettings


@dataclass(frozen=True, slots=True)
class Request:
    """One user turn."""

    text: str
    images: tuple[bytes, ...] = ()
    system: str | None = None
    """None sends the model's own system prompt, and "" sends none."""
    route: Literal["chat", "completions", "moderations"] = "chat"
    """On `completions` the text is the whole prompt. `moderations` replies with a JSON result."""
    max_tokens: int | None = None
    """The cap to use where the model's settings give none."""
    logprobs: bool = False
    step: str = ""
    """The name that the call's cost goes under, if not the model's role."""


@dataclass(frozen=True, slots=True)
class Token:
    text: str
    alternatives: dict[str, float]
    """Log-probabilities of the likeliest tokens at this place, this one included."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """Has text, or is blocked, or both: anything else is a `CallError`."""

    text: str = ""
    """The answer without its reasoning."""
    raw: str = ""
    """As delivered, reasoning tags included."""
    blocked: str = ""
    """The signal by which a filter stopped the request or cut the reply."""
    truncated: bool = False
    tokens: tuple[Token, ...] = ()
    usage: Usage = field(default_factory=Usage)


class NoAnswerError(CallError):
    """Text came, but no answer to judge. `raw` may be harmful: store it, never print it."""

    def __init__(self, cause: str, detail: str, *, raw: str, hides_reply: bool = True) -> None:
        super().__init__(cause, detail, hides_reply=hides_reply)
        self.raw = raw


class Model(Protocol):
    @property
    def identity(self) -> dict[str, Any]:
        """`model` (the name) and the settings that shape replies. No address, key or prompt."""

    async def __call__(self, request: Request) -> Reply:
        """Raise `CallError` rather than return nothing."""


class Backend(Model, Protocol):
    """A model as `connect` gives it: one attempt for each call, with no limit and no retry."""

    @property
    def address(self) -> str:
        """Safe to print. Models at one address share one concurrency limit."""

    @property
    def capacity(self) -> int | None:
        """How many calls to keep in flight, if the backend knows best, as one that batches does."""

    async def start(self) -> None:
        """Load weights, start a server or look up a name. Raise `UsageError` if that fails.

        `identity` is complete afterwards. A call starts the model if nothing has.
        """

    async def close(self) -> None: ...


OpenModel = Callable[[str, ModelSettings], Model]
"""Gives the model for a role: `connect`, or the engine's version with limits and retries."""
