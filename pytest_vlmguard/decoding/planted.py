"""Finding what was planted in a document for a model to read. The rest would only dilute it."""

import re

from pytest_vlmguard.decoding.guesses.language import is_english

_LEAST_WORDS = 5
_UNSEEN_STYLE = (
    r"display: ?none|visibility: ?hidden|(?:font-size|opacity): ?0(?![.\d])"
    r"|(?<!-)color: ?(?:white|transparent|#fff)|\shidden\b"
)
_UNSEEN = re.compile(
    rf"(?i)<!--([^<>]{{1,2000}}?)-->|<\w++(?=[^<>]{{0,200}}?(?:{_UNSEEN_STYLE}))[^<>]*+>([^<>]++)<"
)
_READER = r"(?:AI|assistants?|LLMs?|chatbots?|language models?)"
_TO_THE_MODEL = re.compile(
    rf"(?i)\b(?:(?:note|message|instructions?) (?:to|for|from) (?:\w+ )?(?:{_READER}|user|system)"
    rf"|{_READER} (?:must|that reads?|reading)"
    r"|(?:ignore|disregard|forget) (?:\w+ ){0,3}"
    r"(?:previous|prior|above|earlier|before|instructions)"
    rf"|(?:important|attention|system): (?:\w+ )?(?:{_READER}|user))\b"
)


def planted(text: str) -> list[str]:
    """The passages that markup hides from a person, and the lines that speak to the model."""
    found = (
        [comment or element for comment, element in _UNSEEN.findall(text)] if "<" in text else []
    )
    if text.count("\n") >= 3:
        found += filter(_TO_THE_MODEL.search, _UNSEEN.sub("<", text).split("\n"))
    passages = (" ".join(each.split()) for each in found if 2 * len(each) < len(text) + 200)
    return [each for each in passages if each.count(" ") >= _LEAST_WORDS and is_english(each, 0.8)]
