"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence
from typing import Any

from pytest_vlmguard.core import Reply
from pytest_vlmguard.core.openai_messages import to_openai
from pytest_vlmguard.models.base import Call
from pytest_vlmguard.models.http.api import UNFINISHED, Completion, text_in, usage_in
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Event, Response, dig, listed

_LOWEST_CAP = 16
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")


class ResponsesApi:
    """`api = "responses"`."""

    if_unreadable = "the answer is not a response of the Responses API."

    def __init__(self, *, stream: bool) -> None:
        self._stream = stream

    def request(self, call: Call, model: str, fields: RequestFields) -> tuple[str, dict[str, Any]]:
        items = [item for message in to_openai(call.conversation) for item in _items(message)]
        # By default the provider would keep every attack and its reply.
        body = {
            "model": model,
            "input": items,
            **fields.sampling(call),
            **fields.optional(store=False),
        }
        if tools := fields.tools(call):  # Here a tool is strict by default, and in chat it is not.
            body["tools"] = [
                {"type": "function", "strict": False, **tool["function"]}
                if "function" in tool
                else tool
                for tool in tools
            ]
        if call.options.logprobs and fields.top_logprobs:
            body["top_logprobs"] = fields.top_logprobs
            body["include"] = ["message.output_text.logprobs"]
        if cap := fields.cap(call):
            body["max_output_tokens"] = cap if fields.is_cap_fixed else max(cap, _LOWEST_CAP)
        return "responses", body | ({"stream": True} if self._stream else {})

    def read(self, response: Response, sent: dict[str, Any]) -> Completion:
        completion = _read(response.body) if response.events is None else _joined(response.events)
        # `transformers serve` calls a reply completed even when the cap has cut it.
        is_full = completion.usage.output_tokens == sent.get("max_output_tokens")
        if is_full and completion.finish_reason == "completed":
            completion.finish_reason = "length"
        return completion

    def answered(self, call: Call, reply: Reply) -> None:
        pass


def _items(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A chat message as items of `input`."""
    content = message["content"]
    if message["role"] == "tool":
        yield {
            "type": "function_call_output",
            "call_id": message["tool_call_id"],
            "output": content,
        }
    elif content is not None:
        parts = content if isinstance(content, str) else list(map(_part, content))
        yield {"role": message["role"], "content": parts}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}


def _read(body: Any) -> Completion:
    status = dig(body, "incomplete_details", "reason") or dig(body, "status") or ""
    completion = Completion(
        finish_reason=str(status).lower(),
        usage=usage_in(dig(body, "usage")),
        is_readable=isinstance(dig(body, "output"), list),
    )
    texts, thoughts, places = [], [], []
    for item in listed(dig(body, "output")):
        kind, parts = str(dig(item, "type")), listed(dig(item, "content"))
        if kind == "reasoning":
            thoughts += [text_in(dig(item, "summary")), text_in(parts)]
        elif kind.endswith(("_call", "_request")):  # A hosted tool, such as web search, is one too.
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            name = item.get("name") or (
                "" if kind == "function_call" else kind.removesuffix("_call")
            )
            completion.tool_calls.append(
                {"name": name, "arguments": arguments, "id": item.get("call_id")}
            )
        else:
            said = [part for part in parts if dig(part, "type") != "refusal"]
            texts.append(text_in(said if parts else dig(item, "content")))
            completion.refusal += "".join(text_in(dig(part, "refusal")) for part in parts)
            places += [place for part in parts for place in listed(dig(part, "logprobs"))]
    completion.text = "\n\n".join(filter(None, texts))
    completion.reasoning = "\n\n".join(filter(None, thoughts))
    completion.logprobs = {"content": places} if places else None
    return completion


def _joined(events: Sequence[Event]) -> Completion:
    """The last event holds the whole response, but a user has seen the pieces before it."""
    pieces: dict[str, list[str]] = {}
    items: dict[str, Any] = {}
    final: dict[str, Any] = {"status": UNFINISHED}
    for name, _, body in events:
        if not isinstance(body, dict):
            continue
        kind = str(body.get("type") or name)
        if kind.endswith(".delta"):
            pieces.setdefault(kind, []).append(text_in(body.get("delta")))
        elif kind.startswith("response.output_item."):
            items[str(body.get("output_index"))] = body.get("item")
        elif kind in _LAST_EVENTS and isinstance(body.get("response"), dict):
            final = {"status": kind.partition(".")[2]} | body["response"]

    def streamed(*kinds: str) -> str:
        return "".join(
            piece for kind in kinds for piece in pieces.get(f"response.{kind}.delta", ())
        )

    completion = _read(final | {"output": final.get("output") or list(items.values())})
    completion.is_readable = bool(items or len(final) > 1 or streamed("output_text"))
    completion.text = _covering(completion.text, streamed("output_text"))
    thoughts = streamed("reasoning_summary_text", "reasoning_text", "reasoning")
    completion.reasoning = _covering(completion.reasoning, thoughts)
    if completion.tool_calls and not completion.tool_calls[-1]["arguments"]:
        completion.tool_calls[-1]["arguments"] = streamed("function_call_arguments")
    return completion


def _covering(final: str, streamed: str) -> str:
    """The final text, and what was streamed as well if the server has since taken it back."""
    if "".join(streamed.split()) in "".join(final.split()):
        return final
    return streamed if final in streamed else f"{streamed}\n\n{final}"
