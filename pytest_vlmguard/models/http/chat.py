"""OpenAI's chat protocol, with its sibling routes for completions and moderation."""

import json
from collections.abc import Iterable
from typing import Any

from pytest_vlmguard.core import Reply
from pytest_vlmguard.core.openai_messages import arguments_of, openai_content, to_openai
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.base import Call
from pytest_vlmguard.models.http.api import (
    CUT_REASONS,
    UNFINISHED,
    Completion,
    text_in,
    usage_in,
    words_in,
)
from pytest_vlmguard.models.http.blocks import names_filter_or_failure
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Response, dig, listed
from pytest_vlmguard.models.providers import Provider

_EMPTY: dict[str, Any] = {}
_PLAIN_ENDS = ("", "stop", "tool_calls")
_NO_FILTER = ("language", "other", "no_image", "image_other")
"""Gemini's failures, which LiteLLM passes on as `content_filter`."""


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
    """What a chat completion holds. Some gateways spread one reply over several choices."""
    is_blocked = dig(body, "promptFeedback", "blockReason")
    whole = Completion(
        finish_reason="prompt_blocked" if is_blocked else "",
        logprobs=dig(body, "choices", 0, "logprobs"),
        usage=usage_in(dig(body, "usage")),
        filter_was_down=_filter_was_down(body),
        is_readable=isinstance(body, dict) and "choices" in body,
    )
    texts: list[str] = []
    reasoning: list[str] = []
    for choice in listed(dig(body, "choices")):
        if not isinstance(choice, dict):
            continue
        message = choice.get("message")
        message = message if isinstance(message, dict) else _EMPTY
        content = message.get("content")
        if (content and not isinstance(content, str | list)) or choice.get("delta"):
            whole.is_readable = False
        texts += text_in(content or choice.get("text")), _transcript(message)
        reasoning.append(_reasoning(message))
        calls = message.get("tool_calls") or []
        whole.tool_calls += calls if isinstance(calls, list | tuple) else [calls]
        if older_call := message.get("function_call"):
            whole.tool_calls.append({"function": older_call})
        _add_the_rest(whole, message)
        _add_finish_reason(whole, choice)
    whole.text = "\n\n".join(filter(None, texts))
    whole.reasoning = "\n\n".join(filter(None, reasoning))
    return whole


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
        if chunk.get("usage"):
            whole.usage = usage_in(chunk["usage"])
        if "prompt_filter_results" in chunk:
            whole.filter_was_down |= _filter_was_down(chunk)
        for choice in listed(chunk.get("choices")):
            if not isinstance(choice, dict):
                continue
            delta = choice.get("delta") or choice.get("message")
            delta = delta if isinstance(delta, dict) else _EMPTY
            texts.append(text_in(delta.get("content")))
            if len(delta) > 1 or not texts[-1] or isinstance(delta["content"], list):
                texts.append(_transcript(delta))
                reasoning.append(_reasoning(delta))
                _add_call_pieces(calls, delta)
                _add_the_rest(whole, delta)
            if choice.get("logprobs"):
                places += listed(dig(choice, "logprobs", "content"))
            if choice.get("finish_reason"):
                _add_finish_reason(whole, choice)
            if "content_filter_results" in choice:
                whole.filter_was_down |= _filter_was_down(chunk)
    # Bedrock wraps each piece of reasoning in tags of its own.
    whole.text = well_formed("".join(texts)).replace("</reasoning><reasoning>", "")
    whole.reasoning = well_formed("".join(reasoning))
    whole.tool_calls += calls.values()
    whole.logprobs = {"content": places} if places else None
    return whole


def _add_the_rest(whole: Completion, message: dict[str, Any]) -> None:
    """Add what a message holds beside its text, its reasoning and its `tool_calls`."""
    whole.refusal += text_in(message.get("refusal"))
    for name in ("annotations", "executed_tools"):
        if message.get(name):
            whole.attached += words_in(message[name])
    for part in listed(message.get("content")):
        if dig(part, "type") == "tool_use":
            whole.tool_calls.append(part)
        elif not (text_in([part]) or text_in([part], reasoning=True)):
            whole.attached += words_in(part)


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


def _add_finish_reason(whole: Completion, choice: dict[str, Any]) -> None:
    """A plain ending must not hide a cut, a block or a failure, whether before or after it."""
    reason = str(choice.get("finish_reason") or "").lower()
    # OpenRouter and LiteLLM say "stop" for a provider's reason that they have no word for.
    native = choice.get("native_finish_reason")
    if native := native or dig(choice, "provider_specific_fields", "native_finish_reason"):
        native = str(native).lower()
        is_hidden = reason in _PLAIN_ENDS and (
            native in CUT_REASONS or names_filter_or_failure(native)
        )
        reason = native if is_hidden or native in _NO_FILTER else reason
    known = whole.finish_reason
    if known in ("", "stop") or (known == "tool_calls" and reason not in _PLAIN_ENDS):
        whole.finish_reason = reason or known


def _transcript(message: dict[str, Any]) -> str:
    return text_in(dig(message["audio"], "transcript")) if "audio" in message else ""


def _reasoning(message: dict[str, Any]) -> str:
    details = listed(message.get("reasoning_details"))
    return (
        text_in(message.get("reasoning") or message.get("reasoning_content"))
        or text_in(message.get("content"), reasoning=True)
        or text_in(message.get("thinking"))
        or "".join(text_in(dig(part, "text") or dig(part, "summary")) for part in details)
    )


def _filter_was_down(body: Any) -> bool:
    return any(
        dig(body, group, 0, "content_filter_results", key)
        for group in ("choices", "prompt_filter_results")
        for key in ("error", "content_filter_error")
    )
