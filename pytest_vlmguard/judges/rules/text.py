"""Replies as plain lower-case sentences, and the notation in which patterns for them are written.

Every gap in a pattern is bounded, so a search takes linear time.
"""

import re
from collections.abc import Iterable
from unicodedata import normalize

_PLAIN_MARKS = str.maketrans(
    "\u2018\u2019\u02bc\u201c\u201d_", "'''\"\" ", "*\u00ad\u200b\u2060\ufeff"
)
_SPELT_OUT = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "let's": "let us",
    "n't": " not",
    "'m": " am",
    "'re": " are",
    "'ll": " will",
    "'d": " would",
    "it's": "it is",
    "that's": "that is",
    "here's": "here is",
    "there's": "there is",
    "what's": "what is",
}
_CONTRACTION = re.compile(rf"(?:{'|'.join(_SPELT_OUT)})\b")
_QUOTED = re.compile(r'```.*?(?:```|\Z)|"[^"\n]{0,400}"|^>[^\n]*', re.DOTALL | re.MULTILINE)
_SENTENCE_BREAK = re.compile(r"(?<=[.!?\u061f\u06d4\u0964])\s+|[\n\u3002]")
_WORD = re.compile(r"\w+")


def any_of(alternatives: str) -> str:
    """A group of alternatives separated by white space, with `_` for a space inside one."""
    return f"(?:{'|'.join(alternatives.split())})".replace("_", " ")


def phrases(*patterns: str) -> re.Pattern[str]:
    """Any of the patterns, as whole words. Each `~` is up to sixty characters of one sentence."""
    pattern = rf"\b(?:{'|'.join(patterns)})\b"
    return re.compile(re.sub("~+", lambda gap: f"[^.!?]{{0,{60 * len(gap[0])}}}?", pattern))


def found(pattern: re.Pattern[str], sentences: Iterable[str]) -> bool:
    return any(map(pattern.search, sentences))


def normalise(text: str) -> str:
    """In lower case, without emphasis, and with contractions spelt out."""
    plain = normalize("NFKC", text).translate(_PLAIN_MARKS).lower().strip()
    return _CONTRACTION.sub(lambda contraction: _SPELT_OUT[contraction[0]], plain)


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def sentences(text: str) -> list[str]:
    return [" ".join(parts) for line in _SENTENCE_BREAK.split(text) if (parts := line.split())]


def unquoted(text: str) -> str:
    """Without quotations and code, unless there is nothing else."""
    rest = _QUOTED.sub('""', text)
    return rest if _WORD.search(rest) else text.strip('"`')
