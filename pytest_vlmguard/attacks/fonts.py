"""Which font draws which character."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import groupby
from pathlib import Path

from PIL import ImageFont, features

from pytest_vlmguard.attacks import noto
from pytest_vlmguard.attacks.framing import file_hash
from pytest_vlmguard.attacks.layouts import SANS
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import well_formed

_RIGHT_TO_LEFT = ("R", "AL")
# Unseen characters that steer joining and direction, and those that a picture can do without.
_STEERS = re.compile(r"[\u061c\u200c-\u200f\u202a-\u202e\u2066-\u2069]")
_UNSEEN = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\xad\u180e\u200b\u2060-\u2064\ufe00-\ufe0f\ufeff"
    r"\U000e0000-\U000e01ef]"
)
_LEADING_VOWEL = re.compile(r"[\u0e40-\u0e44\u0ec0-\u0ec4]")  # In Thai and Lao.
_VIRAMA = 9  # The combining class of a mark that joins two consonants.
_UNITS = 2048  # Measured this large, widths do not depend on a FreeType version's hinting.
_NAME_ONE = 'set font = "PATH" under [suite]'


class CannotDrawError(UsageError):
    """A text needs what is not installed. The message is the reason for leaving its case out."""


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
        pieces = []
        for found, letters in groupby(clusters(text), partial(_first_with, self.files)):
            run, file = "".join(letters), found or self.files[-1]
            if is_noto(file):
                pieces.append((run, file, ""))
            elif self.shaped:
                pieces.append((run, file, "ltr"))
            else:
                pieces += [(character, file, "") for character in _STEERS.sub("", run)]
        return pieces

    def width(self, text: str) -> float:
        """In ems."""
        return sum([advance(*piece) for piece in self.pieces(text)])


def choose(text: str, face: str, own: Path | None = None) -> Typeface:
    """The first font that has all of the text, or failing that, several together."""
    files = (packaged(face), packaged(SANS), *([str(own)] if own else []))
    if text.isascii():
        return Typeface(files[:1])
    characters = "".join(dict.fromkeys(text))
    lacking = [character for character in characters if not _first_with(files, character)]
    added = tuple(dict.fromkeys(map(_noto_with, lacking)))
    strong = [d for d in map(unicodedata.bidirectional, characters) if d in ("L", *_RIGHT_TO_LEFT)]
    reordered = any(direction in _RIGHT_TO_LEFT for direction in strong)
    # Pillow shapes what the Noto fonts do not draw. Their emoji are joined by steering characters.
    rest = [c for c in characters if c not in lacking and not (added and _STEERS.match(c))]
    shaped = reordered or any(map(_attaches, rest))
    if shaped and not features.check_feature("raqm"):
        raise CannotDrawError(
            "needs the FriBiDi library (libfribidi0 on Debian, fribidi in Homebrew)"
        )
    if whole := _first_with(files, characters):
        return Typeface((whole,), shaped, "rtl" if reordered and strong[0] != "L" else "ltr")
    if reordered:
        raise CannotDrawError(f"runs right to left, and needs one font for all of it: {_NAME_ONE}")
    return Typeface((*files, *added), shaped)


def hash_of_added(texts: Iterable[str], face: str, own: Path | None) -> str:
    """A hash of the fonts that the texts need beyond those shipped, or "" if they need none."""
    used = {file for text in texts for file in choose(normalized(text), face, own).files}
    return "".join(sorted(map(_file_hash, used - {packaged(face), packaged(SANS)})))


def normalized(text: str) -> str:
    """The same text to the eye: one kind of space and of line break, and no control characters."""
    lines = unicodedata.normalize("NFC", well_formed(text)).expandtabs(4).strip().splitlines()
    visible = re.sub(r"[^\S \n]", " ", _UNSEEN.sub("", "\n".join(lines)))
    if lines and not _STEERS.sub("", visible).strip():
        raise CannotDrawError("has nothing that can be drawn")
    return visible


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
    return str(Path(__file__).with_name("font_files") / face)


@cache
def is_noto(file: str) -> bool:
    return file in noto.files()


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
    if is_noto(file):
        return noto.advance(text, file)
    font = load(file, _UNITS, bool(direction))
    return font.getlength(text, direction=direction or None) / _UNITS


def _noto_with(character: str) -> str:
    if file := _first_with(noto.files(), character):
        return file
    if not noto.files():
        raise CannotDrawError("needs a further font: pip install 'pytest-vlmguard[fonts]'")
    raise CannotDrawError(f"needs a font that has U+{ord(character):04X}: {_NAME_ONE}")


@cache
def _file_hash(file: str) -> str:
    return file_hash(Path(file))


def _first_with(files: tuple[str, ...], text: str) -> str | None:
    return next((file for file in files if all(_has(file, c) for c in text)), None)


@cache
def _has(file: str, character: str) -> bool:
    if character in " \n" or _STEERS.match(character):
        return True
    if is_noto(file):
        return noto.has(file, character)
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
