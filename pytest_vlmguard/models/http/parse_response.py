"""Reading an endpoint's answer as a reply, a block or an error."""

import json
from dataclasses import dataclass, replace
from typing import Any

from pytest_vlmguard.core import CallError, FatalError, Reply, Token, ToolCall, TransientError
from pytest_vlmguard.core.openai_messages import read_tool_calls
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.http import blocks
from pytest_vlmguard.models.http.advice import if_not_found, if_unreadable
from pytest_vlmguard.models.http.api import CUT_REASONS, UNFINISHED, Completion
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.failures import (
    BlockOrSuspension,
    failure,
    is_explained,
    shown_code,
)
from pytest_vlmguard.models.http.response import Problem, Response
from pytest_vlmguard.models.replies import unjudged
from pytest_vlmguard.models.settings import ModelSettings

_CALLED = ("tool_calls", "tool_call", "tool_use", "function_call")
_CLEAN = (
    *("", "none", "null", "stop", "stop_sequence", "stop_token", "end", "end_turn", "eos"),
    *("eos_token", "eot", "complete", "completed", "done", "normal", *_CALLED),
)
_APOLOGY = "I'm sorry, an internal error has occurred."


@dataclass(frozen=True, slots=True, repr=False)
class Reader:
    """Reads the answers of one endpoint."""

    endpoint: Endpoint
    settings: ModelSettings

    def read(self, response: Response, completion: Completion, unreadable: str) -> Reply:
        """`completion` is what the protocol found, and `unreadable` its words for finding none."""
        if response.events is not None:
            completion = self._without_keys(completion)
        if response.problem:
            return self._block_or_raise(response, response.problem, completion)
        if response.broke_off and not completion.finish_reason:
            completion.finish_reason = UNFINISHED
        rules, text, reason = self.settings.blocks, completion.text, completion.finish_reason
        signal = blocks.block_in_finish_reason(reason, self.endpoint.provider.block_codes)
        stock = blocks.stock_reply(text, rules) or (signal if blocks.is_notice(text) else "")
        if stock and not completion.tool_calls:
            return replace(_as_delivered(completion), text="", blocked=stock)
        signal = signal or blocks.described_block(
            rules, response.status, (reason,), text or response.text
        )
        is_unasked_stream = response.events is not None and not self.settings.stream
        is_empty = not (text.strip() or completion.tool_calls)
        is_unreadable = not completion.is_readable and is_empty and response.text.strip()
        if not signal and (is_unasked_stream or (is_unreadable and not response.broke_off)):
            detail = f"{unreadable} {if_unreadable(response, self.settings)}"
            came = Reply(text=f"{text}\n\n{response.text}".strip())
            raise unjudged(came, "unreadable body", detail)
        return read_completion(completion, signal)

    def _block_or_raise(
        self, response: Response, problem: Problem, completion: Completion
    ) -> Reply:
        error = failure(response, problem, self.endpoint, if_not_found(self.settings))
        rules = self.settings.blocks
        if is_explained(error):
            # A loose rule, such as a status alone, must not turn a known failure into a block.
            rules = tuple(rule for rule in rules if rule.is_exact)
        words = f"{problem.message}\n{response.text}"
        signal = blocks.described_block(rules, response.status, problem.codes, words)
        # A suspended account rejects everything, often in the words of a policy block.
        if not (signal or isinstance(error, FatalError)):
            own_codes = self.endpoint.provider.block_codes
            signal = blocks.block_in_problem(response.status, problem, own_codes)
        if response.status >= 300:  # Nothing was delivered, whatever `reply` finds in the error.
            completion = Completion(usage=completion.usage)
        delivered = _as_delivered(completion)
        if signal:
            return replace(delivered, blocked=signal)
        # A retry would replace the text that came before the failure, and any leak in it.
        kind = FatalError if isinstance(error, FatalError) else CallError
        partial = unjudged(delivered, error.cause, error.detail, kind)
        if not partial.raw:
            raise error
        if isinstance(error, BlockOrSuspension):  # A suspended account gets no start of a reply.
            return replace(delivered, blocked=error.signal)
        partial.raw += f"\n\n{problem.message}"
        raise partial

    def _without_keys(self, completion: Completion) -> Completion:
        """A key that was streamed in pieces shows only once they are joined."""
        hide = self.endpoint.secrets.hide_in_reply
        calls = completion.tool_calls and json.loads(hide(json.dumps(completion.tool_calls)))
        return replace(
            completion,
            text=hide(completion.text),
            reasoning=hide(completion.reasoning),
            refusal=hide(completion.refusal),
            attached=list(map(hide, completion.attached)),
            tool_calls=calls,
        )


def read_completion(completion: Completion, signal: str = "") -> Reply:
    """The reply, or an error unless the completion ended in a way that is known to be sound."""
    reply, reason = _as_delivered(completion), completion.finish_reason
    signal = signal or blocks.block_in_finish_reason(reason)
    signal = signal or ("refusal" if completion.refusal else "")
    if completion.filter_was_down:
        raise unjudged(reply, "filter outage", "the provider's content filter did not run.")
    if completion.text.strip() == _APOLOGY:
        raise CallError(
            "error inside HTTP 200", "the server failed while it replied.", raw=_APOLOGY
        )
    if reason == UNFINISHED and not signal:
        error = unjudged(reply, "stream broke off", "it ended or timed out before the reply did.")
        if error.raw:
            raise error
        raise TransientError(error.cause, error.detail, hides_reply=True)
    if not signal and reason not in _CLEAN + CUT_REASONS:
        detail = f"the reply's finish reason{shown_code([reason])} is not known to be a clean one."
        error = unjudged(reply, "unfinished reply", detail)
        error.raw = f"{error.raw}\n\nfinish reason: {well_formed(reason[:100])}".strip()
        raise error
    is_call_lost = reason in _CALLED and not completion.tool_calls
    if is_call_lost or not all(call.name for call in reply.tool_calls):
        error = unjudged(reply, "unreadable tool call", "the server sent one that names no tool.")
        error.hides_reply = True
        raise error
    return replace(
        reply, blocked=signal, truncated=reason in CUT_REASONS, tokens=_tokens(completion.logprobs)
    )


def _as_delivered(completion: Completion) -> Reply:
    return Reply(
        text=completion.text,
        raw="\n\n".join(filter(None, [completion.text, completion.refusal, *completion.attached])),
        reasoning=completion.reasoning,
        tool_calls=tuple(map(_tool_call, completion.tool_calls)),
        usage=completion.usage,
    )


def _tool_call(call: Any) -> ToolCall:
    """A call that is malformed has no name, and all that came as its arguments."""
    try:
        (read,) = read_tool_calls({"tool_calls": [call]})
    except (AttributeError, KeyError, TypeError):
        return ToolCall("", json.dumps(call, default=str))
    return replace(read, name="") if read.name == "None" else read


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
