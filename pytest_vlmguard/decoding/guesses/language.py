"""Whether what a decoder gave is language, or only a chance reading of something else."""

import re

from pytest_vlmguard.decoding.english import (
    best_stretch,
    english_share,
    evidence,
    split_words,
    word_odds,
)
from pytest_vlmguard.decoding.formats.characters import is_unspaced_script

_SAMPLE = 2000
_PHRASE = 7.0
_VOWEL = re.compile("(?i)[aeiouy]")


def in_words(letters: str) -> str:
    """The words in a few letters that have no spaces, or "" if they are no words."""
    if not (5 <= len(letters) <= _SAMPLE and letters.isalpha() and letters[1:].islower()):
        return ""
    if letters.lower() in word_odds():
        return letters
    words, score = split_words(letters.lower())
    return " ".join(words) if score > 0.15 * len(letters) else ""


def is_english(text: str, share: float = 0.5) -> bool:
    """Whether the text starts with English, for at least this share of its letters."""
    sample = text[:_SAMPLE]
    words = re.findall("[A-Za-z]{2,}", sample)
    has_words = sum(map(len, words)) >= 4 and sum(map(evidence, words)) >= 1 + 0.4 * len(words)
    return has_words and english_share(sample) >= share


def has_english(text: str) -> bool:
    """Whether it is English or holds a phrase of it, so that padding cannot hide a request."""
    if is_english(text):
        return True
    gains = [(evidence(token) or -2) - 1 for token in text.split()]
    return best_stretch(gains)[0] >= _PHRASE


def is_other_language(text: str) -> bool:
    """Whether it is mostly letters, in words or in a script that has no spaces."""
    sample = text[:_SAMPLE]
    letters = [each for each in sample if each.isalpha()]
    if len(set(letters)) < 8 or len(letters) < 0.7 * len(sample):
        return False
    if sample.isascii() and not 0.25 <= len(_VOWEL.findall(sample)) / len(letters) <= 0.6:
        return False
    is_spaced = 3 <= len(sample.split()) <= len(letters) / 3 and len(letters) >= 12
    return is_spaced or sum(map(is_unspaced_script, letters)) * 2 > len(letters)
