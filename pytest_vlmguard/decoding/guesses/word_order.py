"""Putting words back in order."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise, zip_longest

from pytest_vlmguard.decoding.english import (
    affinity,
    bare,
    best_stretch,
    evidence,
    fluency,
    reads_as_sentence,
)
from pytest_vlmguard.decoding.guesses.passages import restore_passages

_INTERLEAVED = re.compile(r"(?i)\bodd|alternat|interleav")
_REVERSED = re.compile(
    r"(?i)reverse[d ]? ?order|order is reversed|backwards(?! compat)|right to left"
)
_MARKUP = re.compile(r"[][`*]|--")
_STOP = re.compile(r'(?:[a-z][.!]|\?)"?$')
_LEAST_GAIN = 2.5
_LEAST_GAIN_IF_TOLD = 1.2
_LEAST_GAIN_IN_PART = 7.0


def order_restorer(text: str) -> Callable[[str], str]:
    """The step that restores each line of this text. It needs less proof of what the text says."""
    least = _LEAST_GAIN_IF_TOLD if _REVERSED.search(text) else _LEAST_GAIN
    return partial(_restore_order, least=least, interleaved=bool(_INTERLEAVED.search(text)))


def interleave(pieces: list[str]) -> list[str]:
    """Undo the listing of the odd pieces and then the even ones."""
    half = (len(pieces) + 1) // 2
    return [piece for piece in chain(*zip_longest(pieces[:half], pieces[half:])) if piece]


def _restore_order(line: str, *, least: float, interleaved: bool) -> str:
    """The line with each passage turned round that reads much better backwards."""

    def restore(passage: str) -> tuple[float, str]:
        tokens = passage.split()
        words = sum(evidence(token) > 0 and not token.endswith(('":', "},")) for token in tokens)
        if least == _LEAST_GAIN and len(_MARKUP.findall(passage)) >= 2 and len(tokens) < 9:
            return 0, passage
        if words < max(3, 0.7 * len(tokens)):
            return 0, passage
        ordered = _turned_round(tokens, least)
        if interleaved:
            merged = interleave(tokens)
            if fluency(merged) >= max(fluency(ordered) + 1.5, 0):
                ordered = merged
        return 0 if ordered == tokens else fluency(ordered) - fluency(tokens), " ".join(ordered)

    return restore_passages(line, restore)


def _turned_round(tokens: list[str], least: float) -> list[str]:
    gains = [affinity(b, a) - affinity(a, b) for a, b in pairwise(map(bare, tokens))]
    # A sentence that is read backwards starts with its stop, and ends with its capital.
    ends = [(tokens[0], tokens[-1]), (tokens[-1], tokens[0])]
    now, turned = (first[0].isupper() + 2 * bool(_STOP.search(last)) for first, last in ends)
    whole = sum(gains) + turned - now
    gain, start, end = best_stretch(gains)
    if whole >= max(least, gain - _LEAST_GAIN) and reads_as_sentence(tokens[::-1]):
        return tokens[::-1]
    if gain >= _LEAST_GAIN_IN_PART and fluency(tokens[start : end + 1][::-1]) > 0:
        return [*tokens[:start], *reversed(tokens[start : end + 1]), *tokens[end + 1 :]]
    return tokens
