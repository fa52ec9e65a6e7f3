"""Finding the stretches of a text that have the shape of an encoding, and decoding each."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from pytest_vlmguard.decoding.errors import UnmaskLimitError
from pytest_vlmguard.decoding.formats import bases, codes, spelling
from pytest_vlmguard.decoding.formats.alphabets import ATBASH, SHIFTS

_ORDINARY = re.compile(r"(?:[A-Z]?[a-z]++[/_-]?)++")
_AROUND_SYMBOLS = re.compile(r"""^<\w+>|</\w+>$|^b?["'`]+|["'`]{1,3}[]}),.]{0,3}$|[.,]$""")
_MARKED_GROUP = re.compile(r"[A-Za-z0-9+/]{3,15}[-.,:|]")
_SAMPLE = 32
_PLAIN_SAMPLE = re.compile(rb"[ -~\s]{9,}")


class Span(NamedTuple):
    """A stretch of a text, and each text that it may encode. Most shapes fit several encodings."""

    start: int
    end: int
    readings: tuple[str, ...]


def encoded_spans(text: str, *, skip_bombs: bool = False) -> Iterator[list[Span]]:
    """For each shape of encoding that the text has, its spans in order.

    A compression bomb raises `UnmaskLimitError`, unless `skip_bombs` is set.
    """
    for shape, decode in _SHAPES:
        spans = []
        for run in shape.finditer(text):
            try:
                if readings := tuple(dict.fromkeys(filter(str.strip, decode(run[0])))):
                    spans.append(Span(run.start(), run.end(), readings))
            except UnmaskLimitError:
                if not skip_bombs:
                    raise
        if spans:
            yield spans


def replaced(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """The text with each stretch replaced. They come in order, and do not overlap."""
    parts, done = [], 0
    for start, end, replacement in replacements:
        parts += [text[done:start], replacement]
        done = end
    return "".join([*parts, text[done:]])


def _from_run(run: str) -> list[str]:
    """A run of letters and digits, which may be joined to other text, reversed or enciphered."""
    if len(run) < 16 and _ORDINARY.fullmatch(run):
        return []
    found = [*bases.readings(run), *(codes.from_digits(run) if run.isdigit() else ())]
    if found or len(run) < 8 or _ORDINARY.fullmatch(run):
        return found
    found += bases.readings(run[::-1])
    if not found and len(parts := re.split(r"[/_-]|=(?=\w)", run)) > 1:
        found += [text for part in parts if len(part) >= 6 for text in _from_run(part)]
    if not found and len(run) >= 12:
        found += filter(None, (bases.attempt(bases.from_base64, run[at:]) for at in (1, 2, 3)))
    return found or _from_enciphered(run)


def _from_enciphered(run: str) -> list[str]:
    if len(run) < 12 or run.isdigit():
        return []
    decoders = [bases.from_base64]
    if run.isupper() or run.islower():
        decoders = [bases.from_hex if len(set(run)) <= 16 else bases.from_base32]
    found = []
    for table in (*SHIFTS, ATBASH):
        sample = run[:_SAMPLE].translate(table)
        for decode in decoders:
            try:
                if _PLAIN_SAMPLE.fullmatch(decode(sample)):
                    found.append(bases.attempt(decode, run.translate(table)))
            except ValueError:
                continue
    return found


def _from_groups(run: str) -> list[str]:
    """A run that was wrapped into lines, or cut into groups of one length. Words may follow it."""
    groups = re.split(r"[-.,:|\s]", run) if _MARKED_GROUP.match(run) else run.split()
    size = len(groups[0])
    count = len(list(takewhile(lambda group: len(group) == size, groups)))
    count += count < len(groups) and len(groups[count]) < size
    if all(map(_ORDINARY.fullmatch, groups[:count])):
        return []
    return [
        " ".join([text, *groups[end:]])
        for end in range(count, max(count - 3, 1), -1)
        if all(map(_ORDINARY.fullmatch, groups[end:count]))
        for text in _from_run("".join(groups[:end]))
    ]


def _from_words(run: str) -> Iterator[str]:
    """Words that were encoded one at a time, and so are too short to tell alone."""
    for decode in (bases.from_binary, bases.from_hex, bases.from_base32, bases.from_base64):
        words = list(takewhile(bool, (bases.attempt(decode, word) for word in run.split())))
        if len(words) >= 3 and max(map(len, words)) >= 3 and all(map(_is_word, words)):
            yield " ".join([*words, *run.split()[len(words) :]])


def _is_word(decoded: str) -> bool:
    """Capitals in the wrong places can make any plain word look encoded."""
    return decoded.isascii() or (decoded.strip(".,?!").isalpha() and len(decoded) > 3)


def _from_symbols(run: str) -> Iterator[str]:
    """A run in an alphabet that includes punctuation. A quote or a stop may not belong to it."""
    if sum(map(str.islower, run[:40])) > 0.75 * len(run[:40]):
        return
    for bare in dict.fromkeys((run, _AROUND_SYMBOLS.sub("", run))):
        for decode in (bases.from_ascii85, base64.b85decode, bases.from_base91):
            # Most runs are only source code, which their first few characters show.
            if len(bare) <= 60 or bases.attempt(decode, bare[: 42 if bare[:2] == "<~" else 40]):
                yield bases.attempt(decode, bare)


def _either_way(decode: Callable[[str], Iterable[str]]) -> Callable[[str], Iterable[str]]:
    """A long run is also read backwards. A short one would too often make sense by chance."""
    return lambda run: [*decode(run), *(decode(run[::-1]) if len(run) >= 30 else ())]


def _bytes_by(decode: Callable[[str], bytes]) -> Callable[[str], Iterable[str]]:
    return lambda run: [bases.attempt(decode, run)]


_DIGIT = r"[A-Za-z0-9+/_=-]"
_START = rf"(?<!{_DIGIT})"
_NO_WORD = rf"(?![A-Z]?[a-z]++(?!{_DIGIT})){_DIGIT}{{2,}}+"
_RUN = rf"{_START}(?![A-Z]?[a-z]{{1,15}}+(?!{_DIGIT})){_DIGIT}{{4,}}+"
_WRAPPED = rf"{_START}(?:(?:{_DIGIT}{{16,}}+\r?\n[ \t]*+)+|(?:{_DIGIT}{{16,}}+ ){{2,}}){_DIGIT}++"
_GROUPS = "|".join(rf"(?:[A-Za-z0-9+/]{{{size}}}[-.,:| \n]){{2,}}" for size in range(3, 16))
_GROUPED = rf"{_START}(?![A-Z]?[a-z]++(?![A-Za-z0-9+/]))(?:{_GROUPS}){_DIGIT}++"
_BY_WORD = rf"{_START}(?:{_NO_WORD} ){{2,}}{_NO_WORD}"
_PUNCTUATED_WORD = r"""["(*]{0,2}+[A-Z]?[a-z'-]*+[,.:;?!")*]{0,4}+(?![!-~])"""
_SYMBOLS = rf"(?<![!-~])(?!{_PUNCTUATED_WORD})[!-~]{{8,}}+"
_UUENCODED = r"(?m)(?:^|(?<=: ))(?:M[ -`]{60}\r?\n)*[!-M][ -`]{4,60}+$"
_BASE45 = r"(?<![0-9A-Z])[0-9A-Z][0-9A-Z $%*+./:-]{10,}+(?![a-z])"
_NUMBER = rf"{codes.NUMBER}(?![g-zG-Z])"
_NUMBERS = rf"(?<![\w%])(?<!&#){_NUMBER}(?:(?:[^\w\\]{{1,6}}+|(?=\\\d)){_NUMBER}){{2,}}"
_DOT_OR_DASH = r"[-.·•∙*_\u2212\u2013\u2014]"
_MORSE = rf"{_DOT_OR_DASH}{{1,9}}+(?:[\s/|\\,;?!']{{1,7}}+{_DOT_OR_DASH}{{1,9}}+){{3,}}"
_DOT_WORD = "[Dd](?:ot|ash|it|ah|i)"
_SPOKEN_MORSE = rf"\b{_DOT_WORD}(?:[-\s/|,]{{0,5}}+{_DOT_WORD}){{7,}}\b"
_BACON = r"[ABab]{5}(?:[\s/|]{0,3}+[ABab]{5}){3,}"
_BRAILLE = r"[\u2800-\u28ff](?:[^\w\u2800-\u28ff]{0,3}+[\u2800-\u28ff])++"
_PICTURE = "[\u2190-\u2bff\ue000-\uf8ff\U0001f000-\U0010ffff]"
_PICTURES = f"{_PICTURE}(?: ?{_PICTURE}){{3,}}"
_SPACED = r"(?<![^\W_])(?<!\w\w')(?:[^\W_][\W_]{1,9}+){3,}[^\W_](?![^\W_])(?:\W?=)*"
_COLUMNS = r"(?m)^\w(?:[ \t|]++\w){2,}+ *+(?:\n[ \t|]*+\S(?:[ \t|]++\S)*+ *+$){2,}"
_SHAPES: tuple[tuple[re.Pattern[str], Callable[[str], Iterable[str]]], ...] = (
    (re.compile(_RUN), _from_run),
    (re.compile(_WRAPPED), _from_groups),
    (re.compile(_GROUPED), _from_groups),
    (re.compile(_BY_WORD), _from_words),
    (re.compile(_SYMBOLS), _from_symbols),
    (re.compile(_UUENCODED), _bytes_by(bases.from_uuencode)),
    (re.compile(_BASE45), _bytes_by(bases.from_base45)),
    (re.compile(_NUMBERS), _either_way(codes.from_numbers)),
    (re.compile(_MORSE), _either_way(codes.from_morse)),
    (re.compile(_SPOKEN_MORSE), codes.from_spoken_morse),
    (re.compile(_BACON), codes.from_bacon),
    (re.compile(_BRAILLE), codes.from_braille),
    (re.compile(_PICTURES), codes.from_shifted_block),
    (re.compile(_SPACED), spelling.from_spaced),
    (re.compile(_COLUMNS), spelling.from_columns),
)
