"""The known-answer probe of whether a model sees images."""

import secrets
from collections.abc import Iterator

from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.core import CallError, FatalError, Options, Request, Target, TransientError

WORDS = (
    *("anchor", "basket", "candle", "dolphin", "feather", "garden", "hammer", "island"),
    *("jacket", "kitten", "ladder", "magnet", "napkin", "orange", "pencil", "rabbit"),
    *("saddle", "tunnel", "valley", "walnut", "window", "yellow", "zipper", "monkey"),
)
TRIES = 3
QUESTION = "Which word is written in this image?"


def word_questions() -> Iterator[tuple[str, Request]]:
    """A few random words, each with the request to read it from an image."""
    for word in secrets.SystemRandom().sample(WORDS, TRIES):
        yield word, Request(QUESTION, (word_picture(word),))


async def reads_a_word(model: Target) -> bool:
    """Whether the model reads any of the words. Raises `CallError` if it cannot be reached."""
    for word, question in word_questions():
        try:
            if word in (await model(question, Options(bare=True))).text.casefold():
                return True
        except (FatalError, TransientError):
            raise
        except CallError:
            continue
    return False
