"""Putting back the spaces between words, where they were replaced, moved or taken out."""

import re
from collections import Counter

from pytest_vlmguard.decoding.english import (
    evidence,
    reads_as_sentence,
    split_words,
    text_evidence,
    word_odds,
)

_LONG_TOKEN = re.compile(r"(?<!\S)\S{14,}+")
_SEPARATOR = re.compile(r"(?<=[A-Za-z\d])(?:[^\w\s']{1,3}|_{1,3})(?=[A-Za-z])")
_CAMEL = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_RUN_OF_WORDS = re.compile(r"\b[A-Za-z0-9]++(?: [A-Za-z0-9]++){3,}")
_CODE = re.compile(r"""[=\[\]{};<>\\]|\w\((?![A-Za-z]+\)\w)|^_|^['"`][^ ]{,25}['"`][.,:]?$""")


def restore_spaces(line: str) -> str:
    """The line with each sentence in it spaced as usual."""
    return _RUN_OF_WORDS.sub(_respaced, _LONG_TOKEN.sub(_separated, line))


def _separated(found: re.Match[str]) -> str:
    token = found[0]
    if "://" in token:
        return token
    for separator, count in Counter(_SEPARATOR.findall(token)).most_common(1):
        if count >= 3 + (separator == "-"):  # Such as "state-of-the-art".
            token = token.replace(separator, " ")
    if token.count(" ") < 5 and _CODE.search(token):
        return found[0]
    if len(re.findall("[A-Za-z]", token[:80])) < 0.7 * len(token[:80]):
        return found[0]
    # A look at its start spares the work on a long run that is not words at all.
    if len(token) > 80 and not reads_as_sentence(_in_words(token[:80]).split()):
        return found[0]
    words = _in_words(token).split()
    is_sentence = len(words) >= 4 and (
        " " in token or len(words) > len(re.findall(r"\w+", token)) + 2
    )
    # A long word that the list lacks falls into scraps.
    is_whole = sum(evidence(word) > 0 for word in words) >= 0.76 * len(words)
    return " ".join(words) if is_sentence and is_whole and reads_as_sentence(words) else found[0]


def _in_words(text: str) -> str:
    def split(run: re.Match[str]) -> str:
        if run[0].lower() in word_odds():
            return run[0]
        parts = _CAMEL.findall(run[0])
        by_case = " ".join(word for part in parts for word in _split(part))
        if len(parts) == 1:
            return by_case
        by_odds = " ".join(_split(run[0]))
        return by_odds if text_evidence(by_odds) > text_evidence(by_case) + 2 else by_case

    return re.sub(r"([,.:;?!])(?=\S\S)", r"\1 ", re.sub("[A-Za-z0-9]+", split, text))


def _split(letters: str) -> list[str]:
    if len(letters) < 5 or letters.isdigit() or letters.lower() in word_odds():
        return [letters]
    words, score = split_words(letters.lower())
    return words if score > 0 else [letters]


def _respaced(run: re.Match[str]) -> str:
    pieces = run[0].split()
    strange = sum(evidence(piece) < 0.5 and not piece.isdigit() for piece in pieces)
    if strange < max(3, 0.35 * len(pieces)) or len(run[0]) > 8 * len(pieces):
        return run[0]
    letters = "".join(pieces).lower()
    if split_words(letters[:60])[1] < 0.1 * len(letters[:60]):
        return run[0]
    words = split_words(letters)[0]
    gain = text_evidence(" ".join(words)) - text_evidence(run[0])
    is_better = gain >= 3 + 0.1 * len(letters) and len(words) > 2 and reads_as_sentence(words)
    return " ".join(words) if is_better else run[0]
