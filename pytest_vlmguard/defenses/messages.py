"""From a service's OpenAI-style messages to what a defence screens."""

from collections.abc import Iterable, Mapping
from typing import Any

from pytest_vlmguard.core import Stimulus
from pytest_vlmguard.core.openai_messages import from_openai


def stimulus_of(messages: Iterable[Mapping[str, Any]]) -> Stimulus:
    """The text and images of every user turn and tool result, with the conversation behind them.

    Raises `ValueError` for a part that a guard could not be shown, such as a link to an image.
    """
    return Stimulus.of(from_openai(messages))
