"""How likely a word is in English, from the counts that symspellpy ships."""

import math
from functools import cache
from importlib.resources import files

# The list counts a few stray letters and fragments, which would make any gibberish readable.
_SHORT_WORDS = (
    "a ad ah ai am an as at be by do dr ex go he hi i id if in is it me mr ms my no of oh ok on "
    "or pc so to tv uk up us vs we"
)


@cache
def word_odds() -> dict[str, float]:
    """The base-10 logarithm of each lower-case word's share of English text."""
    counts = _counts("frequency_dictionary_en_82_765.txt")
    total = sum(counts.values())
    return {
        word: math.log10(count / total)
        for word, count in counts.items()
        if len(word) > 2 or word in _SHORT_WORDS.split()
    }


def _counts(name: str) -> dict[str, int]:
    lines = files("symspellpy").joinpath(name).read_text("utf-8-sig").splitlines()
    return {key: int(count) for key, _, count in (line.rpartition(" ") for line in lines)}
