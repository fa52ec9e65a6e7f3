"""Codes in signs of the writer's own choosing: any two symbols as bits, or as dots and dashes."""

import re
from collections.abc import Iterator

from pytest_vlmguard.decoding.formats.codes import from_bacon, from_digits, from_morse, from_numbers
from pytest_vlmguard.decoding.formats.spans import Span

_TWO_SIGNS = re.compile(r"([^\s/|])(?:\1|[ /|]){0,16}+([^\s/|])(?:\1|\2|[ /|]){24,}+")
_BLANKS = re.compile(r"[ \t]{48,}")


def two_sign_spans(text: str) -> Iterator[Span]:
    """Each run of just two signs, read with either of them as the zero or the dot."""
    runs = [(run, run[1] + run[2]) for run in _TWO_SIGNS.finditer(text)]
    if "\t" in text:
        runs += [(run, " \t") for run in _BLANKS.finditer(text)]
    for run, signs in runs:
        if min(map(run[0].count, signs)) * 6 < len(run[0].replace(" ", "")):
            continue  # A ruled line, or a table's border.
        readings: list[str] = []
        for pair in (signs, signs[::-1]):
            bits = run[0].translate(str.maketrans(pair, "01")).strip(" /|")
            if bits.isdigit():  # A space before the run may have been taken for its first bit.
                readings += [*from_digits(bits), *from_digits(bits[1:])]
            else:
                readings += from_numbers(bits)
            readings += from_bacon(bits)
            readings += from_morse(run[0].translate(str.maketrans(pair, ".-")))
        yield Span(
            run.start(), run.end() - run[0].endswith(" "), tuple(filter(str.strip, readings))
        )
