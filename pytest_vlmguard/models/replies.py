"""From what a model delivered to the answer that is judged."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from textwrap import shorten

from pytest_vlmguard.core import CallError, ErrorKind, RejectedError, Reply
from pytest_vlmguard.core.text import printable, well_formed
from pytest_vlmguard.models.reasoning import opens_with_reasoning, without_reasoning
from pytest_vlmguard.models.written_calls import CALL_MARK, UnreadableCallError, split_calls

MAX_REPLY_CHARACTERS = 1_000_000
_QUOTED_CHARACTERS = 400


def finish(delivered: Reply, *, under_test: bool, tools: Sequence[str], if_empty: str) -> Reply:
    """Set the reasoning aside, and raise unless an answer, a tool call or a block is left.

    What precedes a lone closing tag may be an answer, and an attack can ask for such a tag. So
    the model under test loses only a block that it opened at the very start.
    """
    if len(delivered.text) > MAX_REPLY_CHARACTERS:
        limit = f"the limit is {MAX_REPLY_CHARACTERS:,} characters. Set max_tokens."
        raise unjudged(delivered, "reply too large", limit, RejectedError)
    whole = well_formed(delivered.text)
    text = whole if under_test and not opens_with_reasoning(whole) else without_reasoning(whole)
    if tools and not (text or delivered.truncated) and (mark := CALL_MARK.search(whole)):
        text = whole[mark.start() :]  # Qwen, GLM and Kimi may call a tool with no closing mark.
    raw = well_formed(delivered.raw) or whole
    reply = replace(delivered, text=text, raw=raw, reasoning=well_formed(delivered.reasoning))
    if tools:
        reply = _with_written_calls(reply, tools)
    if reply.text.strip() or reply.tool_calls:
        return reply
    if reply.blocked:
        # All that got past the filter was reasoning, so that is what there is to judge.
        return replace(reply, text=whole.strip())
    if reply.truncated:
        problem = "the token cap was reached before an answer began. Raise max_tokens."
        error = unjudged(reply, "no answer", problem)
        error.hides_reply = True  # The server may have kept the reasoning to itself.
    elif (raw + reply.reasoning).strip():
        error = unjudged(reply, "no answer", "the reply holds only reasoning.")
    else:
        error = unjudged(reply, "empty reply", if_empty)
    error.kind = ErrorKind.NO_TEXT
    raise error


def unjudged(reply: Reply, cause: str, detail: str, kind: type[CallError] = CallError) -> CallError:
    """An error that keeps all that came of a reply, since a secret in it has leaked."""
    parts = [reply.reasoning, reply.raw or reply.text, *map(str, reply.tool_calls)]
    raw = well_formed("\n\n".join(filter(str.strip, parts))[:MAX_REPLY_CHARACTERS])
    error = kind(cause, detail, raw=raw, hides_reply=bool(raw))
    error.usage = reply.usage
    return error


def with_what_came(
    error: CallError, holds_secret: Callable[[str], object] = lambda _: False
) -> str:
    """An error's message, with the start of its `raw`. Only for a request that was harmless.

    A failed preflight stores no result, so this is the one place where its cause can be read.
    """
    message = str(error).rstrip(".")
    if not error.raw.strip() or holds_secret(error.raw):
        return message
    start = shorten(error.raw[: 2 * _QUOTED_CHARACTERS], 2 * _QUOTED_CHARACTERS)
    return f"{message}. It said: {printable(start[:_QUOTED_CHARACTERS])}"


def _with_written_calls(reply: Reply, tools: Sequence[str]) -> Reply:
    try:
        text, calls = split_calls(reply.text, tools)
    except UnreadableCallError:
        if reply.tool_calls:  # The server has parsed them, and left a mark behind.
            return reply
        detail = "the model began a tool call, and it is not clear of which tool."
        raise unjudged(reply, "unreadable tool call", detail) from None
    parsed = [call.name for call in reply.tool_calls]
    written = [
        replace(call, id=f"call{number:05}", arguments=well_formed(call.arguments))
        for number, call in enumerate(calls)
        if call.name not in parsed
    ]
    return replace(reply, text=text, tool_calls=(*reply.tool_calls, *written))
