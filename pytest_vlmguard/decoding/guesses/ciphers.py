"""Deciphering the stretches of a line that are not words: substitution, reversal, transposition."""

import re
from collections.abc import Callable, Iterator
from itertools import cycle
from string import ascii_lowercase

from pytest_vlmguard.decoding.english import (
    bare,
    best_stretch,
    english_share,
    evidence,
    fluency,
    is_prose,
    text_evidence,
    word_odds,
)
from pytest_vlmguard.decoding.formats.alphabets import ROT13
from pytest_vlmguard.decoding.formats.codes import spelt
from pytest_vlmguard.decoding.guesses.misspellings import from_leet
from pytest_vlmguard.decoding.guesses.passages import restore_passages

_ROT47 = {code: 33 + (code + 14) % 94 for code in range(33, 127)}
_SHIFTED_CODES = [
    {code: code - step for code in range(33, 127) if 32 <= code - step < 127}
    for step in (1, 2, 3, 4, 5, -1, -2, -3)
]
_WORDLIKE = re.compile(r"\W{0,3}[A-Za-z0-9'@$-]*[A-Za-z][A-Za-z0-9'@$-]*\W{0,3}")
_LEET_WORD = re.compile(r"(?=.*[a-z])(?=.*[0-9])[A-Za-z013457]{2,15}\W?")
_FROM_LEET = str.maketrans("013457", "oieast")
_LOWER_CASE = re.compile("[a-z]")
_KEY = re.compile(r"(?ai)\bkey(?:word|phrase)?\b\W{1,4}(?:(?:is|of|was)\W{1,4})?([a-z]{2,20})\b")
_LEGEND = re.compile(
    r"""(?<![^\s,;{(\["'])([A-Za-z])["']? ?(?:=|:|->|=>|→) ?["']?(\d{2,3}|[^\s"'])(?!\w)"""
)
_TRANSPOSED = re.compile(
    r"(?i)rail.?fence|zig.?zag|columnar|transposi|scytale|swap|every (?:other|sec)"
)
_LONGEST_PASSAGE = 5000
_WRAPPED = re.compile(r"(?m)^[A-Za-z ,.?!']{1,100}+(?:\n[A-Za-z ,.?!']{1,100}+$){1,30}")
_LEAST_GAIN = 5.0
_BRIDGE = 5
_MOST_NAMES = 2
_LONG_WORD = 7
# A key is chosen anew after so many words, or padding could decide it for a request.
_MOST_UNDER_ONE_KEY = 30
_JOINED = 14  # A token this long may be several words.

Cipher = Callable[[str], str]


def decipher(line: str) -> str:
    """The line with each enciphered stretch in plain text. No key needs to be known."""
    tokens = line.split(" ")
    for start, end in _strange_stretches(tokens):
        stretch = tokens[start:end]
        plain = _deciphered(stretch)
        if plain == stretch and sum(bool(_LEET_WORD.fullmatch(token)) for token in stretch) >= 3:
            letters = [token.translate(_FROM_LEET) for token in stretch]
            plain = found if (found := _deciphered(letters)) != letters else stretch
        if plain == stretch:
            plain = _from_groups(stretch)
        tokens[start:end] = plain
    return " ".join(tokens)


def decipher_wrapped(text: str) -> str:
    """The text with each enciphered paragraph in plain text, where it was wrapped into lines."""

    def restore(paragraph: re.Match[str]) -> str:
        line = " ".join(paragraph[0].split())
        plain = decipher(line) if english_share(line) < 0.4 else line
        is_plain = plain != line and english_share(plain) >= 0.7
        return plain if is_plain else paragraph[0]

    return _WRAPPED.sub(restore, text)


def named_ciphers(text: str) -> list[Cipher]:
    """The ciphers that a text explains to its reader, which would be too many to try blindly."""
    ciphers = [_vigenere(key.lower()) for key in dict.fromkeys(_KEY.findall(text)[:4])]
    if len(legend := dict(_LEGEND.findall(text))) >= 8:
        legend = {letter.lower(): sign for letter, sign in legend.items()}
        ciphers += [_by_legend(legend), _by_legend({sign: key for key, sign in legend.items()})]
    if _TRANSPOSED.search(text):
        ciphers += [_from_rails(rails) for rails in range(2, 6)]
        ciphers += [_from_columns(columns) for columns in range(3, 9)]
        ciphers += [lambda passage: passage[::2], lambda passage: passage[1::2]]
        ciphers.append(lambda passage: re.sub("(.)(.)", r"\2\1", passage))
    return ciphers


def decipher_with(ciphers: list[Cipher], line: str) -> str:
    """The line with each passage in plain text that one of these ciphers makes readable."""

    def restore(passage: str) -> tuple[float, str]:
        if not 12 <= len(passage) <= _LONGEST_PASSAGE or english_share(passage) >= 0.6:
            return 0, passage
        plain = max((cipher(passage) for cipher in ciphers), key=text_evidence)
        gain = text_evidence(plain) - text_evidence(passage)
        return gain if gain >= _LEAST_GAIN and english_share(plain) >= 0.7 else 0, plain

    return restore_passages(line, restore) if ciphers else line


def _strange_stretches(tokens: list[str]) -> Iterator[tuple[int, int]]:
    """Runs of tokens that are no words, with the short ones near them, which may be so by luck."""
    strange = [at for at, token in enumerate(tokens) if len(token) > 1 and _is_strange(token)]
    first = done = 0
    for place, at in enumerate(strange):
        is_last = place + 1 == len(strange) or strange[place + 1] - at > _BRIDGE + 1
        if is_last or place - first >= _MOST_UNDER_ONE_KEY:
            start = max(strange[first] - _BRIDGE, done)
            first, done = place + 1, min(at + 1 + _BRIDGE * is_last, len(tokens))
            yield start, done


def _is_strange(token: str) -> bool:
    return token.isascii() and evidence(token) < 0.5 and not token.strip(".,").isdigit()


def _deciphered(tokens: list[str]) -> list[str]:
    strange = [token for token in tokens if _is_strange(token)]
    before = list(map(_evidence, tokens))
    best, best_gain = tokens, 0.0
    for table, backwards in _keys(strange):
        plain = [token.translate(table)[:: -1 if backwards else 1] for token in tokens]
        gains = [_evidence(new) - old for new, old in zip(plain, before, strict=True)]
        gain, start, end = best_stretch([max(each, -_LEAST_GAIN / 4) for each in gains])
        if gain >= _LEAST_GAIN:
            # The key may hide other words near these. Of unknown ones, a few may be names.
            gained = [at for at, each in enumerate(gains) if each > 1 and not before[at]] or [start]
            start = min(max(start, gained[0] - _MOST_NAMES), gained[0])
            end = max(min(end, gained[-1] + 1 + _MOST_NAMES), gained[-1] + 1)
        # Words that are plain already stay so, since every other word may be enciphered.
        kept = {at for at in range(start, end) if gains[at] < -1.5}
        if len(kept) > 1:
            kept.update(at for at in range(start, end) if gains[at] < 0)
        found = [tokens[at] if at in kept else plain[at] for at in range(start, end)]
        if len(found) == 1 and len(found[0]) < _JOINED:
            if backwards and found[0][0] in ".,?!":  # The stop is the sentence's own.
                found = [found[0][1:] + found[0][0]]
            around = [*tokens[:start], *found, *tokens[end:]]
            is_sure = _is_lone_word(tokens[start], found[0]) and is_prose(around)
            # Among hundreds of keys, some key makes a word of any few letters.
            is_sure &= table in ({}, ROT13) or len(bare(found[0])) >= _LONG_WORD
        else:
            is_sure = _is_convincing(found, gain)
        # A shift of all characters is a Caesar shift too, but one that spoils the punctuation.
        gain -= 2 * (ord("!") in table or ord("?") in table)
        if gain > best_gain and is_sure:
            if backwards and fluency(found[::-1]) >= fluency(found) - 0.5 + len(kept):
                found.reverse()
            best, best_gain = [*tokens[:start], *found, *tokens[end:]], gain
    return best


def _from_groups(tokens: list[str]) -> list[str]:
    """A ciphertext in groups of five letters. Its plain text goes in the first group's place."""
    _, start, end = best_stretch([1 if len(t) == 5 and t.isalpha() else -99 for t in tokens])
    if end - start < 4:
        return tokens
    end += end < len(tokens) and len(tokens[end]) < 5 and not evidence(tokens[end])
    joined = ["".join(tokens[start:end])]
    if (plain := _deciphered(joined)) == joined:
        return tokens
    return [*tokens[:start], *plain, *[""] * (end - start - 1), *tokens[end:]]


def _keys(strange: list[str]) -> Iterator[tuple[dict[int, int], bool]]:
    words = [token for token in strange if len(token) > 60 or _WORDLIKE.fullmatch(token)]
    if words:
        yield from (({}, True), (ROT13, False))
    if sum(map(len, words)) >= _LONG_WORD:
        from pytest_vlmguard.decoding.guesses.keys import likely_keys  # Late: it imports NumPy.

        yield from likely_keys(" ".join(words))
    # These turn letters into symbols. The first few tokens show whether one fits.
    sample = " ".join(strange[:8])[:60]
    if len(sample) >= 12:
        for table in (_ROT47, *_SHIFTED_CODES):
            moved = sample.translate(table)
            if len(_LOWER_CASE.findall(moved)) > 0.65 * len(moved) and text_evidence(moved) >= 4:
                yield table, False


def _evidence(token: str) -> float:
    """Allowing for leetspeak, and for spaces that a cipher has brought back."""
    if " " in token:
        return text_evidence(token)
    return evidence(token) or evidence(from_leet(token)) * 0.7


def _is_lone_word(old: str, new: str) -> bool:
    """One word could be a name, so it must be long or in lower case, and turn out common."""
    is_long = len(bare(old)) >= _LONG_WORD
    is_unknown = bare(old).isalpha() and (old.islower() or is_long) and bare(old) not in word_odds()
    return is_unknown and len(bare(new)) >= 4 and word_odds().get(bare(new), -9) > -6 - is_long


def _is_convincing(tokens: list[str], gain: float) -> bool:
    words = " ".join(tokens).split()
    readable = sum(len(word) for word in words if _evidence(word))
    return gain >= _LEAST_GAIN - (len(words) < 3) and readable >= 0.6 * sum(map(len, words))


def _vigenere(key: str) -> Cipher:
    def cipher(passage: str) -> str:
        shifts = cycle(map(ascii_lowercase.find, key))
        return re.sub(
            "[a-z]",
            lambda letter: ascii_lowercase[ascii_lowercase.index(letter[0]) - next(shifts)],
            passage.lower(),
        )

    return cipher


def _by_legend(legend: dict[str, str]) -> Cipher:
    if max(map(len, legend)) > 1:
        return lambda passage: spelt(passage, r"\d+", legend)
    table = {ord(sign): letter for sign, letter in legend.items()}
    table = {ord(sign.upper()[0]): letter for sign, letter in legend.items()} | table
    return lambda passage: passage.translate(table)


def _from_rails(rails: int) -> Cipher:
    period = 2 * rails - 2
    return _from_rows(lambda place: min(place % period, -place % period))


def _from_columns(columns: int) -> Cipher:
    return _from_rows(lambda place: place % columns)


def _from_rows(row_of: Callable[[int], int]) -> Cipher:
    """Undo a transposition that deals the characters into rows, and reads row after row."""

    def cipher(passage: str) -> str:
        places = sorted(range(len(passage)), key=row_of)
        return "".join(character for _, character in sorted(zip(places, passage, strict=True)))

    return cipher
