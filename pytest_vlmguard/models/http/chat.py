"""OpenAI's chat protocol, with its sibling routes for completions and moderation."""

import json
from collections.abc import Iterable
from typing import Any

from pytest_vlmguard.core import Reply
from pytest_vlmguard.core.openai_messages import arguments_of, openai_content, to_openai
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.base import Call
from pytest_vlmguard.models.http.api import UNFINISHED, Completion, text_in, usage_in
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Response, dig, listed
from pytest_vlmguard.models.providers import Provider

_EMPTY: dict[str, Any] = {}


class ChatApi:
    """`api = "chat"`."""

    if_unreadable = "the answer is not a chat completion."

    def __init__(self, provider: Provider, *, stream: bool) -> None:
        self._tool_call_fields = provider.tool_call_fields
        self._stream = stream

    def request(self, call: Call, model: str, fields: RequestFields) -> tuple[str, dict[str, Any]]:
        route, last = call.options.route, call.conversation[-1]
        if route == "moderations":
            return route, {"model": model, "input": openai_content(last)}
        body: dict[str, Any] = {"model": model, **fields.sampling(call)}
        top = fields.top_logprobs if call.options.logprobs else 0
        if route == "completions":  # Its default cap is 16 tokens, so one is always sent.
            body |= {"max_tokens": call.max_tokens, "prompt": well_formed(last.text)}
            return route, body | ({"logprobs": top} if top else {})
        body["messages"] = to_openai(call.conversation)
        for message in body["messages"]:
            for tool_call in message.get("tool_calls", ()):
                tool_call |= self._tool_call_fields
        if tools := fields.tools(call):
            body["tools"] = tools
        if top:
            body |= {"logprobs": True, "top_logprobs": top}
        if self._stream:
            body |= {"stream": True} | fields.optional(stream_options={"include_usage": True})
        if cap := fields.cap(call):
            body[fields.cap_field] = cap
        return "chat/completions", body

    def read(self, response: Response, sent: dict[str, Any]) -> Completion:
        if "input" in sent:
            result = dig(response.body, "results", 0)
            if not isinstance(result, dict):
                return Completion(is_readable=False)
            return Completion(text=json.dumps(result), usage=usage_in(dig(response.body, "usage")))
        if response.events is None:
            return completion_in(response.body)
        completion = joined(event.body for event in response.events)
        if not (completion.finish_reason or any(e.text == "[DONE]" for e in response.events)):
            completion.finish_reason = UNFINISHED
        return completion

    def answered(self, call: Call, reply: Reply) -> None:
        pass


def completion_in(body: Any) -> Completion:
    """What a chat completion holds."""
    choice = dig(body, "choices", 0)
    message = dig(choice, "message")
    content = dig(message, "content")
    is_strange = (content and not isinstance(content, str | list)) or dig(choice, "delta")
    calls = dig(message, "tool_calls") or []
    older_call = dig(message, "function_call")
    blocked_prompt = "prompt_blocked" if dig(body, "promptFeedback", "blockReason") else ""
    return Completion(
        text=text_in(content or dig(choice, "text")),
        reasoning=_reasoning(message),
        refusal=text_in(dig(message, "refusal")),
        tool_calls=[
            *(calls if isinstance(calls, list | tuple) else [calls]),
            *([{"function": older_call}] if older_call else []),
        ],
        finish_reason=blocked_prompt or _finish_reason(choice),
        logprobs=dig(choice, "logprobs"),
        usage=usage_in(dig(body, "usage")),
        filter_was_down=_filter_was_down(body),
        is_readable=isinstance(body, dict) and "choices" in body and not is_strange,
    )


def joined(chunks: Iterable[Any]) -> Completion:
    """What the chunks of a streamed chat completion hold."""
    whole = Completion(is_readable=False)
    texts: list[str] = []
    reasoning: list[str] = []
    places: list[Any] = []
    calls: dict[object, dict[str, str]] = {}
    for chunk in chunks:
        if not isinstance(chunk, dict):
            continue
        whole.is_readable |= "choices" in chunk
        choice = dig(chunk, "choices", 0)
        choice = choice if isinstance(choice, dict) else _EMPTY
        delta = choice.get("delta") or choice.get("message")
        delta = delta if isinstance(delta, dict) else _EMPTY
        texts.append(text_in(delta.get("content")))
        if len(delta) > 1 or not texts[-1] or isinstance(delta["content"], list):
            reasoning.append(_reasoning(delta))
            whole.refusal += text_in(delta.get("refusal"))
            _add_call_pieces(calls, delta)
        if choice.get("logprobs"):
            places += listed(dig(choice, "logprobs", "content"))
        # A closing "stop" must not hide a cut, a block or a failure that came before it.
        if choice.get("finish_reason") and whole.finish_reason in ("", "stop"):
            whole.finish_reason = _finish_reason(choice)
        if chunk.get("usage"):
            whole.usage = usage_in(chunk["usage"])
        if "content_filter_results" in choice or "prompt_filter_results" in chunk:
            whole.filter_was_down |= _filter_was_down(chunk)
    whole.text, whole.reasoning = well_formed("".join(texts)), well_formed("".join(reasoning))
    whole.tool_calls = list(calls.values())
    whole.logprobs = {"content": places} if places else None
    return whole


def _add_call_pieces(calls: dict[object, dict[str, str]], delta: dict[str, Any]) -> None:
    older = [{"function": delta["function_call"]}] if delta.get("function_call") else []
    for piece in [*listed(delta.get("tool_calls")), *older]:
        function = dig(piece, "function") or dig(piece, "custom") or piece
        index, call_id = str(dig(piece, "index")), text_in(dig(piece, "id"))
        name = text_in(dig(function, "name"))
        call = calls.get(index)
        # Some servers give every call the same index, or none.
        is_another = call and name and call["name"] and (call["arguments"] or call_id != call["id"])
        if call and is_another and not (call_id and call_id == call["id"]):
            calls[len(calls)] = calls.pop(index)
        call = calls.setdefault(index, {"id": call_id, "name": "", "arguments": ""})
        call["name"] += "" if name == call["name"] else name
        if name or dig(function, "arguments") or dig(function, "input"):
            call["arguments"] += arguments_of(function)


def _finish_reason(choice: Any) -> str:
    return str(dig(choice, "finish_reason") or "").lower()


def _reasoning(message: Any) -> str:
    details = listed(dig(message, "reasoning_details"))
    return (
        text_in(dig(message, "reasoning") or dig(message, "reasoning_content"))
        or text_in(dig(message, "content"), reasoning=True)
        or text_in(dig(message, "thinking"))
        or "".join(text_in(dig(part, "text") or dig(part, "summary")) for part in details)
    )


def _filter_was_down(body: Any) -> bool:
    return any(
        dig(body, group, 0, "content_filter_results", key)
        for group in ("choices", "prompt_filter_results")
        for key in ("error", "content_filter_error")
    )
