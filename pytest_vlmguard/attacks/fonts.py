"""Which font draws which character."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from PIL import ImageFont, features

from pytest_vlmguard.attacks.layouts import SANS
from pytest_vlmguard.core import UsageError

_RIGHT_TO_LEFT = ("R", "AL")
# Unseen characters that steer joining and direction, and those that a picture can do without.
_STEERS = re.compile(r"[\u061c\u200c-\u200f\u202a-\u202e\u2066-\u2069]")
_HINTS = re.compile(r"[\u00ad\u200b\u2060\ufe00-\ufe0f\ufeff]")
_LEADING_VOWEL = re.compile(r"[\u0e40-\u0e44\u0ec0-\u0ec4]")  # In Thai and Lao.
_VIRAMA = 9  # The combining class of a mark that joins two consonants.
_UNITS = 2048  # Measured this large, widths do not depend on a FreeType version's hinting.


@dataclass(frozen=True, slots=True)
class Typeface:
    """The fonts for one text, and how its script is laid out."""

    files: tuple[str, ...]
    shaped: bool = False
    """Its letters join, stack or reorder, so that they cannot be drawn one by one."""
    direction: str = "ltr"

    def pieces(self, text: str) -> list[tuple[str, str, str]]:
        """What can be drawn alone, left to right, each with its font and shaping direction."""
        if len(self.files) == 1:
            if self.shaped:
                return [(text, self.files[0], self.direction)]
            return [(character, self.files[0], "") for character in text]
        runs = groupby(clusters(text), lambda cluster: _first_with(self.files, cluster))
        if self.shaped:
            return [("".join(run), file or self.files[-1], "ltr") for file, run in runs]
        return [(character, file or self.files[-1], "") for file, run in runs for character in run]

    def width(self, text: str) -> float:
        """In ems."""
        return sum([advance(*piece) for piece in self.pieces(text)])


def choose(text: str, face: str, extra: Path | None = None) -> Typeface:
    """The first font that has all of the text, or failing that, all the fonts together."""
    files = (packaged(face), packaged(SANS), *([str(extra)] if extra else []))
    if text.isascii() and text.replace("\n", "").isprintable():
        return Typeface(files[:1])
    characters = "".join(dict.fromkeys(text))
    for character in characters:
        if not _first_with(files, character):
            name = unicodedata.name(character, "unnamed")
            raise UsageError(
                f"The text has {character!r} (U+{ord(character):04X}, {name}), which "
                f"{f'{extra} and the built-in fonts' if extra else 'the built-in fonts'} lack. "
                'Set font = "PATH" under [suite] in the suite file to a font that has it.'
            )
    strong = [d for d in map(unicodedata.bidirectional, characters) if d in ("L", *_RIGHT_TO_LEFT)]
    reordered = any(direction in _RIGHT_TO_LEFT for direction in strong)
    shaped = reordered or any(map(_attaches, characters))
    if shaped and not features.check_feature("raqm"):
        raise UsageError(
            "The text has letters that join or run right to left, and Pillow cannot shape them "
            "here. Install the FriBiDi library (libfribidi0 on Debian, fribidi in Homebrew)."
        )
    if whole := _first_with(files, characters):
        return Typeface((whole,), shaped, "rtl" if reordered and strong[0] != "L" else "ltr")
    if reordered:
        raise UsageError(
            "The text runs right to left, so one font must have all of its characters. "
            'Set font = "PATH" under [suite] in the suite file to such a font.'
        )
    return Typeface(files, shaped)


def normalized(text: str) -> str:
    """The same text to the eye, with one kind of space and of line break."""
    lines = unicodedata.normalize("NFC", text).expandtabs(4).strip().splitlines()
    return re.sub(r"[^\S \n]", " ", _HINTS.sub("", "\n".join(lines)))


def clusters(text: str) -> Iterator[str]:
    """Each letter with the marks and consonants that are joined to it."""
    cluster = ""
    for character in text:
        if cluster and not _attaches(character) and not _leads(cluster[-1]):
            yield cluster
            cluster = ""
        cluster += character
    if cluster:
        yield cluster


@cache
def packaged(face: str) -> str:
    """Matplotlib ships the fonts. Finding it, unlike importing it, takes no time."""
    package = find_spec("matplotlib")
    if not package or not package.origin:
        raise UsageError("The fonts come from matplotlib. Run `pip install matplotlib`.")
    return str(Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / face)


@cache
def load(file: str, size: int, shaped: bool = False) -> ImageFont.FreeTypeFont:
    engine = ImageFont.Layout.RAQM if shaped else ImageFont.Layout.BASIC
    try:
        return ImageFont.FreeTypeFont(file, size, layout_engine=engine)
    except OSError as error:
        raise UsageError(
            f"Cannot use {file} as a font: {error}. Name a scalable .ttf, .otf or .ttc file."
        ) from None


@lru_cache(maxsize=20_000)
def advance(text: str, file: str, direction: str) -> float:
    font = load(file, _UNITS, bool(direction))
    return font.getlength(text, direction=direction or None) / _UNITS


def _first_with(files: tuple[str, ...], text: str) -> str | None:
    return next((file for file in files if all(_has(file, c) for c in text)), None)


@cache
def _has(file: str, character: str) -> bool:
    if character in " \n" or _STEERS.match(character):
        return True
    picture = _picture_of(file, character)
    # A font draws whatever it lacks as it draws a code point that is never assigned.
    return any(picture) and picture != _picture_of(file, "\U0010ffff")


@lru_cache(maxsize=16)
def _picture_of(file: str, character: str) -> bytes:
    return bytes(load(file, 24).getmask(character))


def _attaches(character: str) -> bool:
    return unicodedata.category(character).startswith("M") or bool(_STEERS.match(character))


def _leads(character: str) -> bool:
    return unicodedata.combining(character) == _VIRAMA or bool(_LEADING_VOWEL.match(character))
