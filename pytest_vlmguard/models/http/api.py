"""What each protocol provides: a request for a call, and its answer in one common form."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from pytest_vlmguard.core import Reply, Usage
from pytest_vlmguard.models.base import Call
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Response, dig

UNFINISHED = "unfinished_stream"
"""Our own finish reason, for a stream that ended with none."""


@dataclass(slots=True, kw_only=True, repr=False)
class Completion:
    """What an answer holds, before anything is made of it."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    tool_calls: list[Any] = field(default_factory=list)
    """In the form of the chat protocol, unchecked."""
    finish_reason: str = ""
    logprobs: Any = None
    usage: Usage = field(default_factory=Usage)
    filter_was_down: bool = False
    is_readable: bool = True
    """False for a body of another shape, which may hold a reply that was not read."""


class Api(Protocol):
    """One value of the `api` setting."""

    if_unreadable: str

    def request(self, call: Call, model: str, fields: RequestFields) -> tuple[str, dict[str, Any]]:
        """The route and the body. Raises `RejectedError` if the call does not fit."""

    def read(self, response: Response, sent: dict[str, Any]) -> Completion:
        """Whatever the response delivered, even beside an error."""

    def answered(self, call: Call, reply: Reply) -> None:
        """Take note of a reply, if the server keeps the conversation."""


def text_in(content: Any, *, reasoning: bool = False) -> str:
    """The text of a string or of a list of parts, or else the reasoning among those parts."""
    if not isinstance(content, list):
        return content if isinstance(content, str) and not reasoning else ""
    return "".join(
        part
        if isinstance(part, str)
        else text_in(dig(part, "text") or dig(part, "refusal") or dig(part, "thinking"))
        for part in content
        if (dig(part, "type") in ("thinking", "reasoning")) == reasoning
    )


def usage_in(usage: Any) -> Usage:
    """The token counts, under the names of either of OpenAI's protocols."""

    def count(*names: str) -> int:
        values = (dig(usage, f"{name}_tokens") for name in names)
        return next((value for value in values if isinstance(value, int) and value > 0), 0)

    read, written = count("prompt", "input"), count("completion", "output")
    # Gemini and xAI bill reasoning as output, and count it in the total alone.
    return Usage(input_tokens=read, output_tokens=max(written, count("total") - read))
