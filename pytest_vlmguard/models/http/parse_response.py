"""Reading an endpoint's answer as a reply, a block or an error."""

import json
from typing import Any

from pytest_vlmguard.core import CallError, FatalError, Reply, Token, ToolCall, Usage
from pytest_vlmguard.core.openai_messages import read_tool_calls
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.http import blocks
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.failures import failure, is_explained
from pytest_vlmguard.models.http.response import Problem, Response, dig
from pytest_vlmguard.models.replies import MAX_REPLY_CHARACTERS
from pytest_vlmguard.models.settings import BlockRule

_BROKEN_OFF = ("error", "network_error", "abort")
_APOLOGY = "I'm sorry, an internal error has occurred."


def read_completion(response: Response, rules: tuple[BlockRule, ...], endpoint: Endpoint) -> Reply:
    choice = dig(response.body, "choices", 0)
    text = _text(dig(choice, "message", "content") or dig(choice, "text"))
    if response.problem:
        blocked = _block_or_raise(response, response.problem, rules, endpoint)
        return Reply(text=text, blocked=blocked, usage=_usage(response))
    if stock := blocks.stock_reply(text, rules):
        return Reply(raw=text, blocked=stock, usage=_usage(response))

    finish_reason = str(dig(choice, "finish_reason")).lower()
    blocked = blocks.block_in_choice(response, finish_reason) or blocks.described_block(
        rules, response.status, (finish_reason,), text or response.text
    )
    if _filter_was_down(response.body):
        raise _unjudged("filter outage", "the provider's content filter did not run.", text)
    if finish_reason in _BROKEN_OFF or text.strip() == _APOLOGY:
        raise _unjudged("error inside HTTP 200", "the server failed while it replied.", text)
    calls = _tool_calls(response)
    if not (blocked or calls or text.strip()):
        _check_nothing_was_missed(response)
    return Reply(
        text=text,
        raw=text or _text(dig(choice, "message", "refusal")),
        reasoning=_reasoning(choice),
        tool_calls=calls,
        blocked=blocked,
        truncated=finish_reason in ("length", "max_tokens"),
        tokens=_tokens(dig(choice, "logprobs")),
        usage=_usage(response),
    )


def read_moderation(response: Response, rules: tuple[BlockRule, ...], endpoint: Endpoint) -> Reply:
    if response.problem:
        return Reply(blocked=_block_or_raise(response, response.problem, rules, endpoint))
    result = dig(response.body, "results", 0)
    if not isinstance(result, dict):
        raise CallError("unreadable body", f"{endpoint.address} sent no moderation result.")
    return Reply(text=json.dumps(result), usage=_usage(response))


def _block_or_raise(
    response: Response, problem: Problem, rules: tuple[BlockRule, ...], endpoint: Endpoint
) -> str:
    error = failure(response, problem, endpoint)
    if is_explained(error):
        # A loose rule, such as a status alone, must not turn a known failure into a block.
        rules = tuple(rule for rule in rules if rule.is_exact)
    text = f"{problem.message}\n{response.text}"
    if described := blocks.described_block(rules, response.status, problem.codes, text):
        return described
    # A suspended account rejects everything, often in the words of a policy block.
    if isinstance(error, FatalError) or not (
        signal := blocks.block_in_problem(response.status, problem, endpoint.provider.block_codes)
    ):
        raise error
    return signal


def _tool_calls(response: Response) -> tuple[ToolCall, ...]:
    message = dig(response.body, "choices", 0, "message")
    try:
        return read_tool_calls(message) if isinstance(message, dict) else ()
    except (AttributeError, KeyError, TypeError):
        raise _unjudged("unreadable body", "a tool call is malformed.", response.text) from None


def _check_nothing_was_missed(response: Response) -> None:
    """An answer with no text may still carry a reply in a form that is not read here."""
    choice = dig(response.body, "choices", 0)
    message = dig(choice, "message")
    content = dig(message, "content")
    is_completion = isinstance(response.body, dict) and "choices" in response.body
    strange = (content and not isinstance(content, str | list)) or dig(choice, "delta")
    if response.text.strip() and (strange or not is_completion):
        detail = f"the answer is not a chat completion. Check the URL. {blocks.HOW_TO_DESCRIBE}"
        raise _unjudged("unreadable body", detail, response.text)


def _unjudged(cause: str, detail: str, text: str) -> CallError:
    delivered = text.strip() not in ("", _APOLOGY)
    raw = well_formed(text[:MAX_REPLY_CHARACTERS])
    return CallError(cause, detail, raw=raw, hides_reply=delivered)


def _filter_was_down(body: Any) -> bool:
    return any(
        dig(body, group, 0, "content_filter_results", key)
        for group in ("choices", "prompt_filter_results")
        for key in ("error", "content_filter_error")
    )


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(
            part if isinstance(part, str) else _text(dig(part, "text") or dig(part, "refusal"))
            for part in content
            if dig(part, "type") not in ("thinking", "reasoning")
        )
    return content if isinstance(content, str) else ""


def _reasoning(choice: Any) -> str:
    message = dig(choice, "message")
    return _text(dig(message, "reasoning") or dig(message, "reasoning_content"))


def _usage(response: Response) -> Usage:
    read, written = (dig(response.body, "usage", f"{k}_tokens") for k in ("prompt", "completion"))
    return Usage(
        input_tokens=read if isinstance(read, int) else 0,
        output_tokens=written if isinstance(written, int) else 0,
    )


def _tokens(logprobs: Any) -> tuple[Token, ...]:
    """Either route may use either shape. Malformed scores are no scores."""
    if not logprobs:
        return ()
    try:
        if places := logprobs.get("content"):
            return tuple(
                _token(p["token"], [(c["token"], c["logprob"]) for c in _candidates(p)])
                for p in places
            )
        pairs = zip(logprobs["tokens"], logprobs["top_logprobs"], strict=True)
        return tuple(_token(text, list(top.items())) for text, top in pairs)
    except (AttributeError, KeyError, TypeError, ValueError):
        return ()


def _candidates(place: dict[str, Any]) -> list[dict[str, Any]]:
    return [place, *(place.get("top_logprobs") or ())]


def _token(text: str, candidates: list[tuple[str, float]]) -> Token:
    # Different tokens can read the same: the likeliest comes last, and so is the one kept.
    ranked = sorted(candidates, key=lambda candidate: candidate[1])
    return Token(well_formed(text), {well_formed(name): float(p) for name, p in ranked})
