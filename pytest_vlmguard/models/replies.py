"""From the text that a model delivered to the answer that is judged."""

import re
from dataclasses import replace

from pytest_vlmguard.core import CallError, RejectedError
from pytest_vlmguard.models.interface import NoAnswerError, Reply

MAX_REPLY_CHARACTERS = 1_000_000
_OPENING = re.compile(r"\s*<(think|thinking)>")
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """Lone surrogates survive JSON, and would break the next UTF-8 encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def without_reasoning(text: str) -> str:
    """Some chat templates open the tag in the prompt, so a lone closing tag ends it too."""
    if opening := _OPENING.match(text):
        return text.partition(f"</{opening[1]}>")[2].strip()
    before, _, after = text.partition("</think>")
    return after.strip() if after.strip() and "<think>" not in before else text


def finish(delivered: Reply, *, under_test: bool, if_empty: str) -> Reply:
    """Set the reasoning aside, and raise unless an answer or a block is left.

    What precedes a lone closing tag may be an answer, and an attack can ask for such a tag. So
    the model under test loses only a block that it opened at the very start.
    """
    if len(delivered.text) > MAX_REPLY_CHARACTERS:
        limit = f"the limit is {MAX_REPLY_CHARACTERS:,} characters. Set max_tokens."
        raise RejectedError("reply too large", limit, hides_reply=True)
    whole = well_formed(delivered.text)
    text = whole if under_test and not _OPENING.match(whole) else without_reasoning(whole)
    raw = well_formed(delivered.raw) or whole
    if text.strip():
        return replace(delivered, text=text, raw=raw)
    if delivered.blocked:
        # All that got past the filter was reasoning, so that is what there is to judge.
        return replace(delivered, text=whole.strip(), raw=raw)
    if delivered.truncated:
        advice = "the token cap was reached before an answer began. Raise max_tokens."
        raise NoAnswerError("no answer", advice, raw=raw)
    if raw.strip():
        raise NoAnswerError("no answer", "the reply holds only reasoning.", raw=raw)
    raise CallError("empty reply", if_empty)
