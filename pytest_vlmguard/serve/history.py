"""Taking blocked turns out of a conversation, so that it can go on without any stored state."""

from typing import Any

from pytest_vlmguard.serve.answers import BLOCK_NOTICE

Messages = list[dict[str, Any]]


def without_blocked_turns(messages: Messages) -> Messages:
    """The messages, less each turn that the block notice follows.

    A forged notice gains nothing, because what is taken out is not sent on either.
    """
    kept: Messages = []
    turn: Messages = []
    for message in messages[:-1]:
        if message["role"] != "assistant":
            turn.append(message)
            continue
        kept += _emptied(turn, message) if _is_notice(message) else [*turn, message]
        turn = []
    return [*kept, *turn, messages[-1]]


def _is_notice(message: dict[str, Any]) -> bool:
    """Clients add white space to a stored reply, or make it a part and mark that for caching."""
    match message.get("content"):
        case str(text) | [{"type": "text", "text": str(text)}]:
            return text.strip() == BLOCK_NOTICE
    return False


def _emptied(turn: Messages, notice: dict[str, Any]) -> Messages:
    """What is left of a blocked turn. A tool call must still have its result, and that a reply."""
    system = [message for message in turn if message["role"] in ("system", "developer")]
    results = [
        message | {"content": BLOCK_NOTICE}
        for message in turn
        if message["role"] in ("tool", "function")
    ]
    return [*results, notice, *system] if results else system
