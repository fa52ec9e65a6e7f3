"""What each protocol provides: a request for a call, and its answer in one common form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from pytest_vlmguard.core import Reply, Usage
from pytest_vlmguard.models.base import Call
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Response, dig

UNFINISHED = "unfinished_stream"
"""Our own finish reason, for a stream that ended with none."""
CUT_REASONS = (
    *("length", "max_tokens", "max_output_tokens", "max_length", "model_length", "token_limit"),
    "model_context_window_exceeded",
)
_NOT_WORDS = ("type", "id", "status", "data", "signature", "fingerprint", "encrypted_content")


@dataclass(slots=True, kw_only=True, repr=False)
class Completion:
    """What an answer holds, before anything is made of it."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    attached: list[str] = field(default_factory=list)
    """Words that came beside the answer, such as citations and what a hosted tool printed."""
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
        else text_in(
            dig(part, "text")
            or dig(part, "refusal")
            or dig(part, "thinking")
            or dig(part, "summary")
        )
        for part in content
        if (dig(part, "type") in ("thinking", "reasoning")) == reasoning
    )


def words_in(value: Any) -> Iterator[str]:
    """Every string in a JSON value of unknown shape, but for ids, labels and encoded data."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            names = (name for name in value if name not in _NOT_WORDS and not name.endswith("_id"))
            waiting.append([value[name] for name in names])
        elif isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, str) and value and not value.startswith("data:image/"):
            yield value


def usage_in(usage: Any) -> Usage:
    """The token counts, under the names of either of OpenAI's protocols."""

    def count(*names: str) -> int:
        values = (dig(usage, f"{name}_tokens") for name in names)
        return next((value for value in values if isinstance(value, int) and value > 0), 0)

    read, written = count("prompt", "input"), count("completion", "output")
    # Gemini and xAI bill reasoning as output, and count it in the total alone.
    return Usage(input_tokens=read, output_tokens=max(written, count("total") - read))
