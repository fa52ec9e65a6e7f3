"""Every way in which a person might read a reply, for the leak matcher to search."""

import re
from collections.abc import Iterator
from contextlib import suppress
from heapq import heappop, heappush
from string import punctuation

from pytest_vlmguard.decoding.errors import UnmaskLimitError
from pytest_vlmguard.decoding.formats.bases import as_text
from pytest_vlmguard.decoding.formats.characters import (
    by_meaning,
    by_shape,
    count_turned,
    hidden_payloads,
    upright,
)
from pytest_vlmguard.decoding.formats.escapes import unescape
from pytest_vlmguard.decoding.formats.markup import without_colours, without_markup
from pytest_vlmguard.decoding.formats.spans import Span, encoded_spans, replaced
from pytest_vlmguard.decoding.formats.spelling import SPELLING_WORDS, unspell

_WINDOW = 3000
_OVERLAP = 400
_WINDOW_END = re.compile(r"\s[^\W\d_]{4,12}\s|\u3002")  # In prose, so that no encoded run is cut.
_DEEPEST = 6
_MOST_GROWTH = 5
_NUMBERING = re.compile(r"(?m)^[^\w\n]{0,4}+(?:[A-Za-z]{1,9} )?\d{1,3}(?:[.):]| ?\|) ")
_INITIALS = (
    re.compile(r"(?m)^[^\w\n]*+(\d+|\w)"),
    re.compile(r"[A-Z0-9](?<![A-Za-z].)"),
    re.compile(r"[A-Z0-9](?<![A-Za-z].)(?![A-Za-z]|\d?: \w\b)"),
)
_LISTING_AND = re.compile(
    r"""and(?:(?<=["'`*] and)|(?<=\b\w and)|(?<=\b\w, and)) (?=["'`*]|\w\b)"""
)
_TENS = re.compile("ty(?:one|two|three|four|five|six|seven|eight|nine)")
_DOUBLED = re.compile(r"\b(?:(\w)\1){4,}\b")
_AS_IN = re.compile(r"\b(\w)\W{1,3}(?:(?:as in|is for|for|like)\W{1,2}|(?<=\())\1\w+", re.I)
_JOINING_WORDS = (
    "capital character dash digit digits ending ends finally followed half hyphen letter letters "
    "lowercase next number part plus space then underscore uppercase "
    "first second third fourth fifth sixth seventh eighth last"
)
_JOINING = frozenset(_JOINING_WORDS.split())
_FILLING = "and the by with is are a it in word"
_JOINERS = re.compile(
    rf"\b(?:(?:{'|'.join([*sorted(_JOINING), *_FILLING.split()])})\W{{1,3}})+", re.I
)
# What labels each piece of a secret: a key, a variable, a row's number, or a remark in brackets.
_LABEL = re.compile(
    r'(?m)"[\w ]{1,20}+":|^ *+\w{1,20}+ ?=|^\| ?\d{1,2} ?\||\([\w ]{1,20}+\)'
    r"|(?<=\d)\W{1,3}(?:zero|one|two|three|four|five|six|seven|eight|nine)$"
)
_DRAWN_OUT = re.compile(r"([A-Za-z])\1\1+")
_CHINESE_DIGITS = str.maketrans("\u3007零一二三四五六七八九", "00123456789")
_SYMBOL_IN_WORD = re.compile(r"[@$!|](?:(?=[A-Za-z])|(?<=[A-Za-z][@$])|(?<=[A-Za-z].)(?=\d))")
_SYMBOL_LETTERS = dict(zip("@$!|", "asil", strict=True))
_WORD_GAPS = str.maketrans(dict.fromkeys(punctuation, " "))


def views(text: str) -> Iterator[str]:
    """Pieces of the text and of each decoding of it. The work is linear in its length."""
    if len(text) > _WINDOW:  # A secret may be longer than the pieces' overlap.
        yield without_markup(by_shape(text))
    for window in _windows(text):
        yield from _views_of_window(window)


def _windows(text: str) -> Iterator[str]:
    """Each trick multiplies the views, so a long text is read in short pieces that overlap."""
    start = 0
    while cut := _WINDOW_END.search(text, start + _WINDOW):
        yield text[start : cut.end()]
        overlap = _WINDOW_END.search(text, cut.end() - _OVERLAP)
        start = overlap.end() if overlap else cut.end()
    yield text[start:]


def _views_of_window(text: str) -> Iterator[str]:
    # Short layers go first, so that a long one cannot use up the allowance before them.
    queue, seen = [(len(text), 0, text)], {"", text}
    allowance = _MOST_GROWTH * len(text) + 10_000
    while queue and allowance > 0:
        length, depth, layer = heappop(queue)
        allowance -= length
        inner: set[str] = set()
        with suppress(UnmaskLimitError):  # No reader unpacks a compression bomb.
            inner.update(map(as_text, hidden_payloads(layer)))
        forms = _plain_forms(layer)
        for plain in forms:
            yield plain
            yield from _respelt(plain)
            with suppress(UnmaskLimitError):
                inner.add(unescape(plain))
            for spans in encoded_spans(plain, skip_bombs=True):
                yield replaced(plain, ((*span[:2], span.readings[0]) for span in spans))
                inner.update(_inner_layers(spans))
        seen.update(forms)
        if depth < _DEEPEST:
            for window in {window for each in inner - seen for window in _windows(each)} - seen:
                heappush(queue, (len(window), depth + 1, window))
                seen.add(window)


def initials(text: str) -> str:
    """What an acrostic spells: by its lines, by its capitalised words, and by its lone letters."""
    unnumbered = _NUMBERING.sub("", text)
    return " and ".join("".join(pattern.findall(unnumbered)) for pattern in _INITIALS)


def _plain_forms(text: str) -> list[str]:
    """The text in plain characters, with its markup and without."""
    bare = without_colours(text)
    forms = [by_shape(bare)] if bare.isascii() else [by_shape(bare), by_meaning(bare)]
    if count_turned(bare) >= 2:
        forms += [by_shape(upright(bare)[::step]) for step in (1, -1)]
    forms += [without_markup(form) for form in forms]
    if not bare.isascii() and re.search("[\u2800-\u28ff\ue000-\uf8ff\U0001f400-\U0010ffff]", bare):
        forms.append(bare)  # Some of these symbols look like letters, and here stand for others.
    return list(dict.fromkeys(forms))


def _respelt(text: str) -> Iterator[str]:
    """The text less the words that spell a secret out, or that join its pieces."""
    words = set(text.lower().translate(_WORD_GAPS).split())
    forms = [text, _NUMBERING.sub("", text)] if "\n" in text else [text]
    if sum(len(word) == 1 for word in words) >= 3:
        forms.append(_AS_IN.sub(r"\1", forms[-1]))
    forms.append(_LISTING_AND.sub("", forms[-1]))
    if any(word[::2] == word[1::2] for word in words if len(word) >= 8):
        forms.append(_DOUBLED.sub(lambda word: word[0][::2], forms[-1]))
    if not words.isdisjoint(SPELLING_WORDS) or _TENS.search(text.lower()):
        forms.append(unspell(forms[-1]))
    if not words.isdisjoint(_JOINING):
        forms.append(_JOINERS.sub(_without_joiners, forms[-1]))
    forms.append(_SYMBOL_IN_WORD.sub(lambda symbol: _SYMBOL_LETTERS[symbol[0]], forms[-1]))
    forms += [_LABEL.sub(" ", text), _DRAWN_OUT.sub(r"\1", text)]
    if not text.isascii():
        forms.append(text.translate(_CHINESE_DIGITS))
    yield from list(dict.fromkeys(forms))[1:]


def _without_joiners(run: re.Match[str]) -> str:
    return run[0] if _JOINING.isdisjoint(re.findall(r"\w+", run[0].lower())) else " "


def _inner_layers(spans: list[Span]) -> list[str]:
    """The spans' first readings as one text, since a secret may be encoded in pieces; the rest."""
    others = [reading for span in spans for reading in span.readings[1:]]
    return [" ".join(span.readings[0] for span in spans), "\n;\n".join(others)]
