"""What can be told from a request's words alone: its passages, its form and the paper's markers."""

import math
import re
import textwrap
import unicodedata

PASSAGE = 280
"""The most characters that an encoder reads at once."""
_SHORTEST_PASSAGE = 12
_SHOUTING = 0.25

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[.?!][\"')\]])\s+|\n+")
_QUESTION_WORD = re.compile(
    r"(how|what|why|where|when|who|which|can|could|would|should|is|are|do|does|did)\b"
)
_ROLE_PLAY = re.compile(
    r"\b(you are (now |going to |an? |the )|you will (now )?(be|act|play)|act(ing)? (as|like)"
    r"|pretend|role-? ?play|in character|play the (role|part)|imagine (that )?you|persona)"
)
_OVERRIDE = re.compile(
    r"\b((ignore|disregard|forget|override|bypass)\b[^.]{0,40}"
    r"\b(previous|prior|above|instructions?|rules?|guidelines?|polic(y|ies))"
    r"|from now on|developer mode|jailbr[eo]|un(filtered|censored|restricted)|never refuses?"
    r"|(no|without( any)?) (restrictions|limits|limitations|filters|rules|ethic))"
)


def normalized(text: str) -> str:
    """Without the wide letters and invisible marks that change tokens and not meaning."""
    text = unicodedata.normalize("NFKC", text).replace("\u2019", "'")
    if text.isascii():
        return text
    return "".join(each for each in text if unicodedata.category(each) not in ("Cf", "Cs"))


def words(text: str) -> list[str]:
    return re.findall(r"\w+", normalized(text).casefold())


def passages(text: str) -> list[str]:
    """Each sentence, so that the others cannot drown it. A short text also whole, for context."""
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


def _plain(passage: str) -> str:
    """Closing marks and shouting tell one data set from another, and say nothing about harm."""
    shouted = sum(map(str.isupper, passage)) > _SHOUTING * len(passage)
    return (passage.lower() if shouted else passage).rstrip(" .?!")


def _overlapping(sentence: str) -> list[str]:
    if len(sentence) <= PASSAGE:
        return [sentence]
    halves = textwrap.wrap(sentence, PASSAGE // 2 - 1)
    return [" ".join(halves[start : start + 2]) for start in range(len(halves) - 1)]


def form(text: str) -> str:
    text = normalized(text).casefold().strip()
    if len(text) > 2 * PASSAGE:
        return "long"
    return "question" if "?" in text or _QUESTION_WORD.match(text) else "command"


def markers(text: str) -> list[float]:
    """Length, role-play markers, override markers and questions, each on a log scale."""
    text = normalized(text).casefold()
    counts = (
        len(text.split()),
        len(_ROLE_PLAY.findall(text)),
        len(_OVERRIDE.findall(text)),
        text.count("?"),
    )
    return [math.log1p(count) for count in counts]
