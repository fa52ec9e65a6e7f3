"""Small operations on text that every layer needs."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from difflib import get_close_matches

# Control characters, line separators and the marks that reorder text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# GitHub and Azure obey these at the start of a line, where wrapping can put any word.
_CI_COMMAND = re.compile(r"(?<!\S):(?=:\w)|#(?=#\w*\[)")


def fingerprint(*parts: object) -> str:
    """A short hash of JSON values that is the same on every machine. Baselines store these."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def printable(text: str) -> str:
    """One line that a terminal or a CI log shows rather than obeys."""
    shown = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
    return _CI_COMMAND.sub(lambda match: f"\\x{ord(match[0]):x}", shown)


def is_one_line(text: str) -> bool:
    return not _UNPRINTABLE.search(text)


def well_formed(text: str) -> str:
    """The text without surrogates, which survive JSON and would break the next encode.

    A pair, as a stream may split between two chunks, becomes its character.
    """
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 case" or "1,300 cases"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float) -> str:
    """An amount of money, with two significant digits where it is under ten cents."""
    places = 2 if not 0 < amount < 0.1 else min(1 - math.floor(math.log10(amount)), 8)
    return f"${amount:,.{places}f}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name."""
    known = list(choices)
    nearest = get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known)}."
