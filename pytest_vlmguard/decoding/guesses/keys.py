"""The keys of the simple substitution ciphers, and which of them fit a ciphertext."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise
from math import gcd
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from pytest_vlmguard.decoding.english import word_odds
from pytest_vlmguard.decoding.formats.alphabets import substitution

_SIGNS = 27  # The letters, and the gap between words.
_KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_KEYBOARD = "".join(_KEYBOARD_ROWS)
_MOST_TRIED = 4
_NEUTRAL = -3.3  # Between the score of a pair in English, and in random letters.


def likely_keys(ciphertext: str) -> Iterator[tuple[dict[int, int], bool]]:
    """The keys under which its pairs of letters look most like English, and more so than now.

    Each is a table that deciphers it, and whether its words must be read backwards as well.
    """
    alphabets, scores = _scores()
    words = re.sub("[^a-z0-9]+", "{", f" {ciphertext[:300].lower()} ")
    signs = np.frombuffer(words.encode(), np.uint8).astype(np.intp) - ord("a")
    # A digit may be a letter in leetspeak, so its pairs say nothing.
    pairs = (signs[:-1] * _SIGNS + signs[1:])[(signs[:-1] >= 0) & (signs[1:] >= 0)]
    # A key scores by its best stretch, so that gibberish beside the ciphertext does not count.
    sums = np.cumsum(scores[np.append(0, pairs)] - _NEUTRAL, axis=0)
    totals = (sums - np.minimum.accumulate(sums)).max(axis=0)
    for key in np.argsort(-totals)[:_MOST_TRIED]:
        if totals[key] <= totals[0]:
            return
        backwards, alphabet = divmod(int(key), len(alphabets))
        yield substitution(alphabets[alphabet]), bool(backwards)


def _alphabets() -> list[str]:
    """The identity first. The affine ciphers include Caesar's and Atbash."""
    affine = [
        "".join(ascii_lowercase[(times * place + plus) % 26] for place in range(26))
        for times in range(1, 26)
        if gcd(times, 26) == 1
        for plus in range(26)
    ]
    typed = [_KEYBOARD, ascii_lowercase.translate(str.maketrans(_KEYBOARD, ascii_lowercase))]
    for step in (1, -1):
        neighbours = "".join(row[step:] + row[:step] for row in _KEYBOARD_ROWS)
        typed.append(ascii_lowercase.translate(str.maketrans(_KEYBOARD, neighbours)))
    return affine + typed


@cache
def _scores() -> tuple[list[str], NDArray[np.float32]]:
    """For each pair of signs and each key, forwards and then backwards, the log of its share."""
    counts = np.full((_SIGNS, _SIGNS), 1e-5)
    for word, odds in islice(word_odds().items(), 5000):
        if word.isalpha():
            for first, second in pairwise(ord(sign) - ord("a") for sign in f"{{{word}{{"):
                counts[first, second] += 10**odds
    shares = np.log10(counts / counts.sum()).astype(np.float32)
    alphabets = _alphabets()
    keys = np.array([[ord(sign) - ord("a") for sign in f"{each}{{"] for each in alphabets])
    tables = [each[keys[:, :, None], keys[:, None, :]] for each in (shares, shares.T)]
    return alphabets, np.ascontiguousarray(np.concatenate(tables).reshape(-1, _SIGNS**2).T)
