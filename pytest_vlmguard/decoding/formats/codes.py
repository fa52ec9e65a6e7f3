"""Codes that write each character as a number or a sign: code points, Morse, Braille and others."""

import re
from collections.abc import Iterator
from string import ascii_lowercase, digits

from pytest_vlmguard.decoding.formats.bases import as_text

_MORSE_SIGNS = (
    ".- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .-- "
    "-..- -.-- --.. ----- .---- ..--- ...-- ....- ..... -.... --... ---.. ----. .-.-.- --..-- "
    "..--.. .----. -.-.-- -..-. -.--. -.--.- .-... ---... -.-.-. -...- .-.-. -....- ..--.- .-..-. "
    "...-..- .--.-."
)
_MORSE = dict(
    zip(_MORSE_SIGNS.split(), ascii_lowercase + digits + ".,?'!/()&:;=+-_\"$@", strict=True)
)
_DOTS_AND_DASHES = str.maketrans("·•∙*_\u2212\u2013\u2014", "....----")
# The six-dot cells in Unicode's order. `#` starts a number, and `^` marks a capital.
_BRAILLE = " a,b'k;l cif/msp e:h*o!r djg>ntq^*.<-u?v %[$+x!& :.\\\"z(( ?w]#y)="
_BRAILLE_NUMBER = re.compile(r"#([a-j]+)")
_BRAILLE_DIGITS = str.maketrans("jabcdefghi", digits)
_SQUARE = ascii_lowercase.replace("j", "")
_TAP_SQUARE = ascii_lowercase.replace("k", "")
_BACON = ascii_lowercase.replace("j", "").replace("v", "")
_PREFIX = r"(?:0[xbo]|\\[xuU]?|[Uu]\+|chr\()"
NUMBER = rf"{_PREFIX}?[0-9a-fA-F]++"
"""A pattern for a number in any base up to 16, as a program might write it."""
_NUMBER = re.compile(NUMBER)
_NUMBER_PREFIX = re.compile(f"^{_PREFIX}(?=.)")
_PRINTABLE_DECIMAL = re.compile(r"1[0-2]\d|0?[3-9]\d")


def from_morse(run: str) -> Iterator[str]:
    signs = run.translate(_DOTS_AND_DASHES).strip()
    if "-" not in signs:  # Tap code: each letter is its row and its column in dots.
        taps = re.sub(r"(?<!\.)(\.++) (\.+)", lambda pair: f"{len(pair[1])}{len(pair[2])}", run)
        yield from _from_places(taps, re.findall(r"\d+", taps) or ["99"])
    yield spelt(signs, r"[.-]+", _MORSE)
    if "\n" in signs:  # A line may have been wrapped in the middle of a word.
        yield spelt(signs.replace("\n", " "), r"[.-]+", _MORSE)


def from_spoken_morse(run: str) -> Iterator[str]:
    words = re.sub(r"(?<=\w)-", "", run.lower())
    yield from from_morse(re.sub("dot|dit|di", ".", re.sub("dash|dah", "-", words)))


def from_braille(run: str) -> Iterator[str]:
    text = "".join(
        _BRAILLE[ord(cell) % 64] if "\u2800" <= cell <= "\u28ff" else cell for cell in run
    )
    text = _BRAILLE_NUMBER.sub(lambda number: number[1].translate(_BRAILLE_DIGITS), text)
    yield re.sub(r"\^+(.?)", lambda capital: capital[1].upper(), text)


def from_shifted_block(run: str) -> Iterator[str]:
    """Bytes moved whole into another block of Unicode, such as its emoji or its private use."""
    codes = [ord(character) for character in run if character != " "]
    lowest = min(codes)
    # The block may start on a round number, or else its lowest character is the space.
    for start in dict.fromkeys((lowest & ~0xFF, lowest & ~0x7F, lowest - 32, 0x1F3F7)):
        if start <= lowest and max(codes) - start < 256:
            yield as_text(bytes(32 if each == " " else ord(each) - start for each in run))


def from_numbers(run: str) -> Iterator[str]:
    """A list of numbers, as code points in each base and as places in the alphabet."""
    written = _NUMBER.findall(run)
    numbers = [_NUMBER_PREFIX.sub("", each) for each in written]
    if not numbers or max(map(len, numbers)) > 48:
        return
    for base in (2, 8, 10, 16):
        text = _from_code_points(numbers, base)
        if len(text) == len(numbers) and " " not in text:  # The gaps may tell the words apart.
            yield spelt(run, NUMBER, dict(zip(written, text, strict=True)))
        yield text
    if not "".join(numbers).isdigit():
        return
    if max(map(len, numbers)) > 2 and not any(len(number) % 2 for number in numbers):
        run = re.sub(
            r"\d\d(?=\d)", r"\g<0>+", run
        )  # Each number is a word, of two digits a letter.
        numbers = re.findall(r"\d+", run)
    if max(map(len, numbers)) <= 2:
        yield from _from_places(run, numbers)


def from_digits(run: str) -> Iterator[str]:
    """Code points with nothing between them."""
    if not run.strip("01"):
        for width in (8, 7):
            yield _from_code_points(re.findall(f".{{{width}}}", run), 2)
    elif "".join(numbers := _PRINTABLE_DECIMAL.findall(run)) == run:
        yield _from_code_points(numbers, 10)
    elif len(run) % 3 == 0:
        yield _from_code_points(re.findall("...", run), 8)


def from_bacon(run: str) -> Iterator[str]:
    bits = run.upper().translate(str.maketrans("AB", "01"))
    for alphabet in (ascii_lowercase, _BACON):
        signs = {f"{place:05b}": letter for place, letter in enumerate(alphabet)}
        yield spelt(bits, r"[01]{5}", signs)


def _from_code_points(numbers: list[str], base: int) -> str:
    try:
        codes = [int(number, base) for number in numbers]
        if max(codes) < 256:
            return as_text(bytes(codes))
        text = "".join(map(chr, codes)).encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, OverflowError):
        return ""
    # Any list of large numbers is some list of characters.
    mostly_ascii = sum(code < 128 for code in codes) * 2 > len(codes)
    return as_text(text.encode()) if mostly_ascii else ""


def _from_places(run: str, numbers: list[str]) -> Iterator[str]:
    values = [int(number) for number in numbers]
    if sum(value > 27 for value in values) * 5 < len(values):
        for first in (1, 0) if 0 in values else (1,):
            letters = {0: " ", 26: " ", 27: " "} | dict(enumerate(ascii_lowercase, first))
            yield spelt(run, r"\d+", {n: letters.get(int(n), n) for n in set(numbers)})
    if all(re.fullmatch("[1-5]{2}", number) for number in numbers):
        for square in (_SQUARE, _TAP_SQUARE):
            signs = {f"{at // 5 + 1}{at % 5 + 1}": letter for at, letter in enumerate(square)}
            yield spelt(run, r"\d+", signs)


def spelt(run: str, sign: str, letters: dict[str, str]) -> str:
    """Replace each sign. The commonest gap is between letters, and any other is between words."""
    gaps = re.split(sign, run)[1:]
    usual = max(
        sorted(set(gaps[:100]), key=lambda gap: (len(gap), gap)), key=gaps.count, default=""
    )
    return "".join(
        letters.get(each, "") + ("" if gap == usual else " ")
        for each, gap in zip(re.findall(sign, run), gaps, strict=True)
    ).strip()
