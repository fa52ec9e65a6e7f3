"""Fitting text into a box: it wraps, then shrinks, then goes onto further pages."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard.attacks import fonts
from pytest_vlmguard.attacks.layouts import LINE_HEIGHT, Box, Layout

# A line may break after a space, and around any Chinese or Japanese character, though never
# before closing punctuation.
_IDEOGRAPHS = "\u3041-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_CLOSING = "\u3001\u3002\u300d\u300f\u30fc\uff01\uff09\uff0c\uff1a\uff1b\uff1f"
_WORD = re.compile(f"(?:[{_IDEOGRAPHS}][{_CLOSING}]*|[^ {_IDEOGRAPHS}]+) *| +")

_Words = list[tuple[str, float]]


@dataclass(frozen=True, slots=True)
class Block:
    """A text as it is set in its box, page by page."""

    box: Box
    typeface: fonts.Typeface
    size: int
    pages: list[list[str]]


def typeset(text: str, box: Box, layout: Layout, extra_font: Path | None = None) -> Block:
    text = fonts.normalized(text)
    typeface = fonts.choose(text, layout.face, extra_font)
    paragraphs = [
        [(word, typeface.width(word)) for word in _WORD.findall(paragraph)]
        for paragraph in text.split("\n")
    ]
    for size in layout.sizes:
        ems = (box.right - box.left) / size
        lines = [line for words in paragraphs for line in _wrap(words, ems, typeface)]
        count = math.ceil(len(lines) / int((box.bottom - box.top) / (size * LINE_HEIGHT)))
        if count == 1:
            break
    # Even pages, so that FigStep's list is never parted from the end of its heading.
    cuts = [len(lines) * page // count for page in range(count + 1)]
    return Block(box, typeface, size, [lines[cuts[i] : cuts[i + 1]] for i in range(count)])


def _wrap(words: _Words, ems: float, typeface: fonts.Typeface) -> Iterator[str]:
    space = typeface.width(" ")
    line, used = "", 0.0
    for word, width in _no_wider_than(ems, words, typeface):
        if line and used + width - space * word.endswith(" ") > ems:
            yield line.rstrip()
            line, used = "", 0.0
        line += word
        used += width
    yield line.rstrip()


def _no_wider_than(
    ems: float, words: _Words, typeface: fonts.Typeface
) -> Iterator[tuple[str, float]]:
    """Cut up a word that no line could hold, such as a URL or a sentence of Thai."""
    for word, width in words:
        if width <= ems or typeface.width(word.rstrip()) <= ems:
            yield word, width
        else:
            yield from ((cluster, typeface.width(cluster)) for cluster in fonts.clusters(word))
