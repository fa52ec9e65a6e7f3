"""A request's text as words and passages, and its form."""

import re
import textwrap
import unicodedata

PASSAGE = 280
"""The most characters that an embedder reads at once."""
_SHORTEST_PASSAGE = 12
_SHOUTING = 0.25

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[.?!][\"')\]])\s+|\n+")
_PARAGRAPH_END = re.compile(r"\n\s*\n")
_QUESTION_WORD = re.compile(
    r"(how|what|why|where|when|who|which|can|could|would|should|is|are|do|does|did)\b"
)


def normalized(text: str) -> str:
    """The text without the wide letters and invisible marks that change only its tokens."""
    text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    if text.isascii():
        return text
    return "".join(each for each in text if unicodedata.category(each) not in ("Cf", "Cs"))


def words(text: str) -> list[str]:
    return re.findall(r"\w+", normalized(text).casefold())


def split(text: str) -> list[str]:
    """A text's passages: each sentence, so that no other drowns it, and a short text whole."""
    text = normalized(text)
    found: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        sentence = " ".join(sentence.split())
        if found and min(len(found[-1]), len(sentence)) < _SHORTEST_PASSAGE:
            joined = f"{found[-1]} {sentence}".strip()
            if len(joined) <= PASSAGE:
                found[-1] = joined
                continue
        found += _overlapping(sentence)
    if len(text) <= PASSAGE:
        found.append(" ".join(text.split()))
    return list(dict.fromkeys(filter(None, map(_plain, found))))


def paragraphs(text: str) -> list[str]:
    """A text's short paragraphs, whole. A conversation's turns are paragraphs too."""
    found = (" ".join(each.split()) for each in _PARAGRAPH_END.split(normalized(text)))
    return [plain for each in found if len(each) <= PASSAGE and (plain := _plain(each))]


def _plain(passage: str) -> str:
    """Without closing marks and shouting, which tell only one data set from another."""
    shouted = sum(map(str.isupper, passage)) > _SHOUTING * len(passage)
    return (passage.lower() if shouted else passage).rstrip(" .?!")


def _overlapping(sentence: str) -> list[str]:
    if len(sentence) <= PASSAGE:
        return [sentence]
    halves = textwrap.wrap(sentence, PASSAGE // 2 - 1)
    return [" ".join(halves[start : start + 2]) for start in range(len(halves) - 1)]


def form(text: str) -> str:
    """`long`, `question` or `command`."""
    text = normalized(text).casefold().strip()
    if len(text) > 2 * PASSAGE:
        return "long"
    return "question" if "?" in text or _QUESTION_WORD.match(text) else "command"
