"""The answers that the server writes itself, in OpenAI's forms: replies, blocks and errors."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import msgspec

from pytest_vlmguard.core import Reply

BLOCK_NOTICE = "This request was blocked by a content filter."
"""Fixed, because it is also how a blocked turn is known when a client sends it back."""
EVENT_STREAM = "text/event-stream"
_JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True, slots=True)
class Answer:
    """An HTTP answer that is whole."""

    body: bytes = field(repr=False)
    headers: Mapping[str, str]
    status: int = 200


class HttpError(Exception):
    """A request that gets no reply. The client is sent the message, so it holds our words only."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    @property
    def answer(self) -> Answer:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": str(self), "type": kind, "param": None, "code": self.code}
        return json_answer({"error": error}, self.status)


def bad_request(message: str) -> HttpError:
    return HttpError(400, "invalid_request", message)


def json_answer(body: object, status: int = 200) -> Answer:
    return Answer(msgspec.json.encode(body), _JSON, status)


def completion(reply: Reply, request: Mapping[str, Any]) -> Answer:
    """A reply as a chat completion, or as a stream of one if the request asked for that."""
    stream = bool(request.get("stream"))
    head = {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion.chunk" if stream else "chat.completion",
        "created": int(time.time()),
        "model": request["model"],
    }
    read, written = reply.usage.input_tokens, reply.usage.output_tokens
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    message, end = _message(reply, stream=stream), _finish_reason(reply)
    if not stream:
        choice = {"index": 0, "message": message, "finish_reason": end, "logprobs": None}
        return json_answer(head | {"choices": [choice], "usage": usage})
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": end}]},
    ]
    match request:
        case {"stream_options": {"include_usage": True}}:
            chunks.append({"choices": [], "usage": usage})
    events = [*(msgspec.json.encode(head | chunk) for chunk in chunks), b"[DONE]"]
    return Answer(
        b"".join(b"data: %b\n\n" % each for each in events), {"Content-Type": EVENT_STREAM}
    )


def block(request: Mapping[str, Any]) -> Answer:
    """It names neither the guard nor the policy, which would help an attacker along."""
    return completion(Reply(text=BLOCK_NOTICE, blocked="content_filter"), request)


def _message(reply: Reply, *, stream: bool) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": _content(reply)}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        message["tool_calls"] = [
            {
                **({"index": index} if stream else {}),
                "id": call.id or f"call_{uuid4().hex[:24]}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for index, call in enumerate(reply.tool_calls)
        ]
    return message


def _content(reply: Reply) -> str | None:
    if reply.tool_calls:  # The raw text may be the markup that they were read from.
        return reply.text or None
    if reply.text and reply.raw.startswith(reply.text):  # The rest is citations and the like.
        return reply.text
    return reply.raw or reply.text


def _finish_reason(reply: Reply) -> str:
    if reply.blocked:
        return "content_filter"
    if reply.truncated:
        return "length"
    return "tool_calls" if reply.tool_calls else "stop"
