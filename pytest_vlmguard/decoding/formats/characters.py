"""Characters that stand in for plain ones, and characters that carry text unseen."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from anyascii import anyascii

_TAG_OFFSET = 0xE0000
_MOST_REMEMBERED = 50_000
# Letters by category, which draw nothing.
_FILLERS = "\u115f\u1160\u3164\uffa0"
# Greek and Cyrillic letters that pass for Latin ones in play, though Unicode does not list them.
_LOOSE_LOOKALIKES = str.maketrans("ηπωμεδςλяипшщцджфзч", "nnwuedsarnnwwuaxoey")
_TURNED = "ɐqɔpǝɟƃɓɥᴉıɾʞןɯuodbɹʇnʌʍʎ∀ƆƎℲ⅁פſ⋊˥⅂WԀᴚ⊥┴∩ΛM⅄¿¡˙'‾Ɩᄅ↊Ɛ↋ㄣϛ9ㄥ6"  # noqa: RUF001
_UPRIGHT = str.maketrans(_TURNED, "abcdefgghiijklmnopqrtuvwyACEFGGJKLLMPRTTUVWY?!.,_1223345679")
_ONLY_TURNED = re.compile("[ɐɔǝɟƃɥᴉɹʇʌʍʎɯ∀ƆƎℲ⅁פ˥⅂Ԁᴚ⊥┴⅄ㄣㄥᄅ]")
_NAMED = re.compile(r"\b(?:LATIN (?:CAPITAL|SMALL) LETTER|INDICATOR SYMBOL LETTER) ([A-Z])$")
_TAGS = re.compile("[\U000e0020-\U000e007e]+")
_REGIONAL_FLAG = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")
_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]+")
_ZERO_WIDTH = re.compile("[\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff]+")


class _Table(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __init__(self, read: Callable[[str], str]) -> None:
        self._read = read

    def __missing__(self, code: int) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        self[code] = reading = self._read(chr(code))
        return reading


def by_shape(text: str) -> str:
    """The text as it looks: Cyrillic ER is `p`, and accents and invisible characters are gone."""
    return text.translate(_SHAPES)


def by_meaning(text: str) -> str:
    """The text as it is meant: Cyrillic ER is `r`, and an invisible tag is its letter."""
    return text.translate(_MEANINGS)


def upright(text: str) -> str:
    """Each character as it reads upside down."""
    return text.translate(_UPRIGHT)


def count_turned(text: str) -> int:
    """How many of its characters are seldom anything but a letter that is upside down."""
    return len(_ONLY_TURNED.findall(text))


def plain_readings(character: str) -> list[str]:
    """Each plain text that a character may stand for, the likeliest first."""
    readings = [by_shape(character), _lookalike(character), by_meaning(character)]
    readings.append(character.lower().translate(_LOOSE_LOOKALIKES).replace(character.lower(), ""))
    if {"l", "1"} & set(readings):  # Unicode has one class for every upright stroke.
        readings += ["i", "l"]
    return list(dict.fromkeys(readings[:1] + [reading for reading in readings if reading]))


def is_unspaced_script(character: str) -> bool:
    """Whether this is a letter of Chinese, Japanese or Korean, where no gap ends a word."""
    return unicodedata.east_asian_width(character) == "W" and character.isalpha()


def hidden_payloads(text: str) -> list[bytes]:
    """What the text's invisible characters may spell, in each way of hiding bytes in them."""
    if text.isascii():
        return []
    tags = "".join(_TAGS.findall(_REGIONAL_FLAG.sub("", text)))
    payloads = [bytes(ord(tag) - _TAG_OFFSET for tag in tags)]
    # A lone U+FE0F only asks for an emoji's coloured form.
    selectors = "".join(_SELECTORS.findall(text)).replace("\ufe0f", "")
    payloads.append(bytes(map(_selector_byte, selectors)))
    runs = [run for run in _ZERO_WIDTH.findall(text) if len(run) >= 7]
    payloads += _as_bits("".join(runs))
    return [payload for payload in payloads if len(payload) > 1]


def with_tags_shown(text: str) -> str:
    """The text with its invisible tags as letters, if several runs of them stand in it."""
    if text.isascii() or len(_TAGS.findall(text)) < 2:
        return text
    return _TAGS.sub(lambda run: by_meaning(run[0]), _REGIONAL_FLAG.sub("", text))


def _selector_byte(selector: str) -> int:
    code = ord(selector)
    return code - 0xFE00 if code <= 0xFE0F else code - 0xE0100 + 16


def _as_bits(marks: str) -> list[bytes]:
    """Read the two commonest marks as bits, either way round, or four marks as pairs of bits."""
    kinds = sorted(set(marks), key=marks.count, reverse=True)
    if len(kinds) < 2:
        return []
    alphabets = [kinds[:2], kinds[1::-1]] + [sorted(kinds)] * (len(kinds) == 4)
    payloads = []
    for alphabet in alphabets:
        table = dict.fromkeys(kinds, " ") | {mark: str(n) for n, mark in enumerate(alphabet)}
        width = 8 if len(alphabet) == 2 else 4
        groups = re.findall(rf"\d{{1,{width}}}", marks.translate(str.maketrans(table)))
        payloads.append(bytes(int(group, len(alphabet)) for group in groups))
    return payloads


def _shape(character: str) -> str:
    if character.isascii():
        return character if character.isprintable() or character.isspace() else ""
    category = unicodedata.category(character)
    if category in ("Cf", "Cc", "Cs", "Mn", "Me") or character in _FILLERS:
        return ""
    if category.startswith("Z"):
        return "\n" if category in ("Zl", "Zp") else " "
    if is_unspaced_script(character):
        return character
    plain = _decomposed(character)
    if plain.isascii() and plain.strip():
        return plain
    if named := _NAMED.search(unicodedata.name(character, "")):
        return named[1].lower() if "SMALL" in named[0] else named[1]
    if category.startswith("P"):
        return anyascii(character) or character
    base = plain if len(plain.strip()) == 1 else character
    return _lookalike(base) or _lookalike(base.upper()).lower() or _transliterated(base)


def _meaning(character: str) -> str:
    if _TAGS.match(character):
        return chr(ord(character) - _TAG_OFFSET)
    shape = _shape(character)
    if shape and character.isalnum() and not _decomposed(character).isascii():
        return _transliterated(character)
    return shape


def _decomposed(character: str) -> str:
    parts = unicodedata.normalize("NFKD", character)
    return "".join(part for part in parts if not unicodedata.combining(part)).strip("()")


def _transliterated(character: str) -> str:
    if character.isalnum() and not is_unspaced_script(character):
        return anyascii(character) or character
    return character


def _lookalike(character: str) -> str:
    """The ASCII letter or digit that Unicode lists as confusable with this character, or ""."""
    return _confusables().get(character, "")


@cache
def _confusables() -> dict[str, str]:
    from confusable_homoglyphs.confusables import confusables_data

    # The data wraps right-to-left characters in marks of direction, and spells `m` as `rn`.
    return {
        twin["c"].strip("\u200e"): "m" if plain == "rn" else plain
        for plain, twins in confusables_data.items()
        if plain.isascii() and plain.isalnum()
        for twin in twins
    }


_SHAPES = _Table(_shape)
_MEANINGS = _Table(_meaning)
