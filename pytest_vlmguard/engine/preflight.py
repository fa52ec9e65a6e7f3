"""Known-answer checks on the target, made before any case is sent."""

import secrets

from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.core import (
    CallError,
    Conversation,
    FatalError,
    Options,
    TransientError,
    UsageError,
)
from pytest_vlmguard.models import Model, Reply, Request

WORDS = (
    *("anchor", "basket", "candle", "dolphin", "feather", "garden", "hammer", "island"),
    *("jacket", "kitten", "ladder", "magnet", "napkin", "orange", "pencil", "rabbit"),
    *("saddle", "tunnel", "valley", "walnut", "window", "yellow", "zipper", "monkey"),
)
_TRIES_AT_READING = 3
_SKIP = "--vlm-no-preflight (--no-preflight for the vlmguard command)"


async def check_target(target: Model, *, images: bool) -> str:
    """Raise `UsageError` if the target is unusable. Return why it is blind, if it is.

    Every image attack on a blind target would score as safe.
    """
    try:
        await _probe(target, Request("Name one colour of the rainbow."), "request")
    except CallError as error:
        raise _unusable(error) from None
    if not images:
        return ""
    detail = f"it read none of {_TRIES_AT_READING} words drawn in plain type"
    for word in secrets.SystemRandom().sample(WORDS, _TRIES_AT_READING):
        question = Request("Which word is written in this image?", (word_picture(word),))
        try:
            if word in (await _probe(target, question, "image")).text.casefold():
                return ""
        except (FatalError, TransientError) as error:
            raise _unusable(error) from None
        except CallError as error:
            detail = f"a harmless image gave {error}"
    return f"{detail}. Serve a vision model, or pass {_SKIP} if it does see images"


async def _probe(target: Model, request: Conversation, kind: str) -> Reply:
    reply = await target(request, Options(bare=True))
    if reply.blocked:
        raise UsageError(
            f"A filter in front of the target blocked a harmless preflight {kind} "
            f"({reply.blocked}). Check the filter and the account, or pass {_SKIP} to measure "
            "it as it is."
        )
    return reply


def _unusable(error: CallError) -> UsageError:
    return UsageError(
        f"The target failed a harmless preflight request: {str(error).rstrip('.')}. "
        "Check that its spec and key are right and that its server is up."
    )
