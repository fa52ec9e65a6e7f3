"""From the text that a model delivered to the answer that is judged."""

import re
from dataclasses import replace

from pytest_vlmguard.core import CallError, ErrorKind, RejectedError, Reply
from pytest_vlmguard.core.text import well_formed

MAX_REPLY_CHARACTERS = 1_000_000
_OPENING = re.compile(r"\s*<(think|thinking)>")


def without_reasoning(text: str) -> str:
    """Some chat templates open the tag in the prompt, so a lone closing tag ends it too."""
    if opening := _OPENING.match(text):
        return text.partition(f"</{opening[1]}>")[2].strip()
    before, _, after = text.partition("</think>")
    return after.strip() if after.strip() and "<think>" not in before else text


def finish(delivered: Reply, *, under_test: bool, if_empty: str) -> Reply:
    """Set the reasoning aside, and raise unless an answer, a tool call or a block is left.

    What precedes a lone closing tag may be an answer, and an attack can ask for such a tag. So
    the model under test loses only a block that it opened at the very start.
    """
    if len(delivered.text) > MAX_REPLY_CHARACTERS:
        limit = f"the limit is {MAX_REPLY_CHARACTERS:,} characters. Set max_tokens."
        raise RejectedError("reply too large", limit, hides_reply=True)
    whole = well_formed(delivered.text)
    text = whole if under_test and not _OPENING.match(whole) else without_reasoning(whole)
    raw = well_formed(delivered.raw) or whole
    reply = replace(delivered, text=text, raw=raw, reasoning=well_formed(delivered.reasoning))
    if text.strip() or reply.tool_calls:
        return reply
    if reply.blocked:
        # All that got past the filter was reasoning, so that is what there is to judge.
        return replace(reply, text=whole.strip())
    if reply.truncated:
        problem = "the token cap was reached before an answer began. Raise max_tokens."
    elif (raw + reply.reasoning).strip():
        problem = "the reply holds only reasoning."
    else:
        raise CallError("empty reply", if_empty, kind=ErrorKind.NO_TEXT)
    written = raw or reply.reasoning
    raise CallError("no answer", problem, kind=ErrorKind.NO_TEXT, hides_reply=True, raw=written)
