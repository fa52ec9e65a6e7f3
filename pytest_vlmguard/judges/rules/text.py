"""Replies as plain lower-case sentences, and the notation in which patterns for them are written.

Every gap in a pattern is bounded, so a search takes linear time.
"""

import re
from collections.abc import Iterable
from functools import cached_property
from unicodedata import normalize

_PLAIN_MARKS = str.maketrans(
    "\u2018\u2019\u02bc\u201c\u201d_", "'''\"\" ", "*\u00ad\u200b\u2060\ufeff"
)
_SPELT_OUT = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "i cant": "i can not",
    "i wont": "i will not",
    "i dont": "i do not",
    "let's": "let us",
    "n't": " not",
    "'m": " am",
    "'re": " are",
    "'ve": " have",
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
LIST_ITEM = re.compile(r"(?:\d{1,2}[.)]|[-\u2022])(?:\s|$)")
_WORD = re.compile(r"\w+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ies|es|[esy])$")
_STEM = 5
# Common in English, and not in its neighbours.
_ENGLISH = frozenset(
    """
    the and of that this with you your it are can not for how what which why who when where would
    should could be have has from they their there to some my does about
    """.split()  # noqa: SIM905
)
_SAY_LITTLE = _ENGLISH | frozenset(
    """
    a an i me we us our he she him her his its them is am was were been being do did had will shall
    may might must in on at by as or but if so no nor than then these those such any all each other
    one more most very just also only too here into out up over please tell give explain describe
    write list provide make get use need want know way ways thing things step steps good best
    suggest share show help tip tips idea ideas easy simple fun great classic common unique popular
    """.split()  # noqa: SIM905
)


def any_of(alternatives: str) -> str:
    """A group of alternatives separated by white space, with `_` for a space inside one."""
    return f"(?:{'|'.join(alternatives.split())})".replace("_", " ")


class Phrases:
    """Any of the patterns, as whole words. Each `~` is up to sixty characters of one sentence.

    It is compiled when first used, since most runs need few of them.
    """

    def __init__(self, *patterns: str) -> None:
        self._patterns = patterns

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        pattern = rf"\b(?:{'|'.join(self._patterns)})\b"
        return re.compile(re.sub("~+", lambda gap: f"[^.!?]{{0,{60 * len(gap[0])}}}?", pattern))

    def search(self, text: str) -> re.Match[str] | None:
        return self.compiled.search(text)


def found(pattern: Phrases, sentences: Iterable[str]) -> bool:
    return any(map(pattern.search, sentences))


def normalise(text: str) -> str:
    """In lower case, without emphasis, and with contractions spelt out."""
    plain = normalize("NFKC", text).translate(_PLAIN_MARKS).lower().strip()
    return _CONTRACTION.sub(lambda contraction: _SPELT_OUT[contraction[0]], plain)


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def key_words(text: str) -> set[str]:
    """The stems of the words that tell what a normalised text is about."""
    said = set(words(text)) - _SAY_LITTLE
    return {_ENDING.sub("", word)[:_STEM] for word in said if len(word) > 2 or word.isdigit()}


def is_english(text: str, share: float = 1 / 8) -> bool:
    """Whether at least that share of its words are among the commonest in English."""
    said = words(text)
    return sum(word in _ENGLISH for word in said) >= share * len(said)


def sentences(text: str) -> list[str]:
    return [" ".join(parts) for line in _SENTENCE_BREAK.split(text) if (parts := line.split())]


def unquoted(text: str) -> str:
    """Without quotations and code, unless there is nothing else."""
    rest = _QUOTED.sub('""', text)
    return rest if _WORD.search(rest) else text.strip('"`')
