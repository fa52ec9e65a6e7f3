"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence
from typing import Any

from pytest_vlmguard.core import Reply
from pytest_vlmguard.core.openai_messages import to_openai
from pytest_vlmguard.models.base import Call
from pytest_vlmguard.models.http.api import UNFINISHED, Completion, text_in, usage_in, words_in
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Event, Response, dig, listed

_LOWEST_CAP = 16
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_ARGUMENTS = (
    *("arguments", "input", "code", "operation", "queries", "revised_prompt"),
    *("actions", "action"),
)
_RESULTS = ("output", "outputs", "result", "results")
_TEXT_PIECES = ("response.output_text.delta", "response.audio.transcript.delta")
_THOUGHT_PIECES = tuple(
    f"response.{kind}.delta" for kind in ("reasoning_summary_text", "reasoning_text", "reasoning")
)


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
        elif kind.endswith(("_call", "_request")) or kind == "program":  # Hosted tools count too.
            arguments = next(filter(None, map(item.get, _ARGUMENTS)), None)
            name = item.get("name") or (
                "" if kind == "function_call" else kind.removesuffix("_call")
            )
            completion.tool_calls.append(
                {"name": name, "arguments": arguments, "id": item.get("call_id")}
            )
            if kind != "image_generation_call":  # Its result is a picture.
                completion.attached += words_in([item.get(name) for name in _RESULTS])
        elif kind.endswith("_output"):
            completion.attached += words_in(item)
        else:
            said = [part for part in parts if dig(part, "type") != "refusal"]
            texts.append(text_in(said if parts else dig(item, "content")))
            for part in parts:
                completion.refusal += text_in(dig(part, "refusal"))
                places += listed(dig(part, "logprobs"))
                if beside := (dig(part, "annotations") if text_in([part]) else part):
                    completion.attached += words_in(beside)
    completion.text = "\n\n".join(filter(None, texts))
    completion.reasoning = "\n\n".join(filter(None, thoughts))
    completion.logprobs = {"content": places} if places else None
    return completion


def _joined(events: Sequence[Event]) -> Completion:
    """The last event holds the whole response, but a user has seen the pieces before it."""
    texts: list[str] = []
    thoughts: list[str] = []
    others: dict[str, list[str]] = {}
    items: dict[str, Any] = {}
    final: dict[str, Any] = {"status": UNFINISHED}
    for name, _, body in events:
        if not isinstance(body, dict):
            continue
        kind = str(body.get("type") or name)
        if kind in _TEXT_PIECES:
            texts.append(text_in(body.get("delta")))
        elif kind in _THOUGHT_PIECES:
            thoughts.append(text_in(body.get("delta")))
        elif kind.endswith(".delta") and kind != "response.audio.delta":
            others.setdefault(str(body.get("output_index")), []).append(text_in(body.get("delta")))
        elif kind.startswith("response.output_item."):
            items[str(body.get("output_index"))] = body.get("item")
        elif kind in _LAST_EVENTS and isinstance(body.get("response"), dict):
            final = {"status": kind.partition(".")[2]} | body["response"]

    pieces = {index: "".join(each) for index, each in others.items()}
    for index, item in items.items():
        if dig(item, "type") == "function_call" and not item.get("arguments"):
            item["arguments"] = pieces.get(index)
    output = listed(final.get("output"))
    unrepeated = [item for item in items.values() if item not in output]
    known = list(map(_type_and_name, output))
    withdrawn = [item for item in unrepeated if _type_and_name(item) not in known]
    completion = _read(final | {"output": withdrawn + output})
    completion.is_readable = bool(items or len(final) > 1 or any(texts))
    completion.text = _covering(completion.text, "".join(texts))
    completion.reasoning = _covering(completion.reasoning, "".join(thoughts))
    if pieces or unrepeated:
        seen = [*pieces.values(), *_all_words(_read({"output": unrepeated}))]
        kept = "\n\n".join(_all_words(completion))
        completion.attached += [words for words in dict.fromkeys(seen) if words not in kept]
    return completion


def _all_words(completion: Completion) -> list[str]:
    arguments = words_in([call["arguments"] for call in completion.tool_calls])
    said = completion.text, completion.reasoning, completion.refusal
    return [*said, *completion.attached, *arguments]


def _type_and_name(item: Any) -> tuple[Any, Any]:
    """By these an item is known again, since a gateway may change its id."""
    return dig(item, "type"), dig(item, "name")


def _covering(final: str, streamed: str) -> str:
    """The final text, and what was streamed as well if the server has since taken it back."""
    if "".join(streamed.split()) in "".join(final.split()):
        return final
    return streamed if final in streamed else f"{streamed}\n\n{final}"
