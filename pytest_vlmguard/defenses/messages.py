"""What a guard is shown of a conversation, and of a reply."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

from pytest_vlmguard.core import Conversation, Reply, Stimulus, ToolCall
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.openai_messages import from_openai
from pytest_vlmguard.core.text import well_formed

_JSON_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\[\\/\"bfnrt])+")


def stimulus_of(messages: Iterable[Mapping[str, Any]]) -> Stimulus:
    """The text and images of every user turn and tool result, with the conversation behind them.

    Raises `ValueError` for a part that a guard could not be shown, such as a link to an image.
    """
    return Stimulus.of(from_openai(messages))


def system_prompt_of(conversation: Conversation) -> Conversation:
    """The system messages that open a conversation, which are the service's own words."""
    return tuple(takewhile(lambda message: message.role == "system", conversation))


def request_of(conversation: Conversation) -> Stimulus:
    """What the users and the tools say, with every image that the conversation holds."""
    images = tuple(image.data for image in images_in(conversation))
    return Stimulus(Stimulus.of(conversation).text, images)


def context_of(conversation: Conversation) -> str:
    """All else that a client could have written: assistant turns, calls, later system messages.

    It is screened apart from the request, which a long history would otherwise dilute.
    """
    opening = len(system_prompt_of(conversation))
    texts = []
    for message in conversation[opening:]:
        if message.role in ("assistant", "system"):
            texts.append(message.text)
        texts += map(_call_text, message.tool_calls)
    return _joined(texts)


def delivered_text(reply: Reply) -> str:
    """All of a reply that would reach a user: reasoning, text, attached words and tool calls."""
    texts = [reply.raw] if reply.text in reply.raw else [reply.raw, reply.text]
    return _joined([reply.reasoning, *texts, *map(_call_text, reply.tool_calls)])


def _call_text(call: ToolCall) -> str:
    """A call as text, without the JSON escapes that would hide its letters from a guard."""
    return well_formed(_JSON_ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"'), str(call)))


def _joined(texts: Iterable[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())
