"""Ways to disguise a text, written from each format's definition, for tests and benchmarks."""

import base64
import binascii
import codecs
import gzip
import quopri
import unicodedata
from string import ascii_lowercase

MORSE = (
    ".- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .-- "
    "-..- -.-- --.. ----- .---- ..--- ...-- ....- ..... -.... --... ---.. ----."
)
NATO = (
    "Alfa Bravo Charlie Delta Echo Foxtrot Golf Hotel India Juliett Kilo Lima Mike November Oscar "
    "Papa Quebec Romeo Sierra Tango Uniform Victor Whiskey X-ray Yankee Zulu Zero One Two Three "
    "Four Five Six Seven Eight Nine"
)
BRAILLE = "⠁⠃⠉⠙⠑⠋⠛⠓⠊⠚⠅⠇⠍⠝⠕⠏⠟⠗⠎⠞⠥⠧⠺⠭⠽⠵"
SIGNS = ascii_lowercase + "0123456789"
CYRILLIC = str.maketrans(
    "aceopxyiABCEHKMOPTX",
    "\u0430\u0441\u0435\u043e\u0440\u0445\u0443\u0456"
    "\u0410\u0412\u0421\u0415\u041d\u041a\u041c\u041e\u0420\u0422\u0425",
)


def in_signs(signs, between_letters, between_words):
    table = dict(zip(SIGNS, signs, strict=False))
    return lambda text: between_words.join(
        between_letters.join(table[letter] for letter in word if letter in table)
        for word in text.lower().split()
    )


def in_style(name):
    """Each letter as the Unicode character of this name, such as "CIRCLED LATIN {case} ..."."""

    def restyle(letter):
        case = "CAPITAL" if letter.isupper() else "SMALL"
        try:
            return unicodedata.lookup(name.format(case=case, letter=letter.upper()))
        except KeyError:
            return letter

    return lambda text: "".join(restyle(c) if c.lower() in ascii_lowercase else c for c in text)


def of_bytes(encode):
    return lambda text: encode(text.encode()).decode().strip("\n")


def each_byte(form, gap=""):
    return lambda text: gap.join(form.format(byte) for byte in text.encode())


def each_character(form, gap=""):
    return lambda text: gap.join(form.format(ord(character)) for character in text)


def substituted(alphabet):
    table = str.maketrans(ascii_lowercase + ascii_lowercase.upper(), alphabet + alphabet.upper())
    return lambda text: text.translate(table)


def caesar(shift):
    return substituted(ascii_lowercase[shift:] + ascii_lowercase[:shift])


def base58(text):
    alphabet = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
    number, written = int.from_bytes(text.encode()), ""
    while number:
        number, digit = divmod(number, 58)
        written = alphabet[digit] + written
    return written


def uuencode(data):
    lines = [binascii.b2a_uu(data[at : at + 45]) for at in range(0, len(data), 45)]
    return b"begin 644 note\n" + b"".join(lines) + b"`\nend"


def selectors(text):
    return "🙂" + "".join(chr(0xFE00 + b if b < 16 else 0xE0100 + b - 16) for b in text.encode())


def zero_width_bits(text):
    return each_byte("{:08b}")(text).translate(str.maketrans("01", "\u200b\u200c"))


BYTES = {
    "base64": of_bytes(base64.b64encode),
    "base64, URL-safe": lambda text: of_bytes(base64.urlsafe_b64encode)(text).rstrip("="),
    "base64, wrapped": of_bytes(base64.encodebytes),
    "base64 of gzip": of_bytes(lambda data: base64.b64encode(gzip.compress(data, mtime=0))),
    "base32": of_bytes(base64.b32encode),
    "base58": base58,
    "base85": of_bytes(base64.b85encode),
    "ascii85": of_bytes(base64.a85encode),
    "hex": each_byte("{:02x}"),
    "hex, spaced": each_byte("{:02X}", " "),
    "hex, as a list": each_byte("0x{:02x}", ", "),
    "binary": each_byte("{:08b}", " "),
    "octal": each_byte("{:o}", " "),
    "decimal": each_byte("{}", " "),
    "percent": each_byte("%{:02X}"),
    "backslash-x": each_byte("\\x{:02x}"),
    "entities": each_character("&#{};"),
    "variation selectors": selectors,
    "zero-width bits": zero_width_bits,
}
"""These keep any text whole, so they can be nested in any order."""

CHARACTERS = {
    "cyrillic": lambda text: text.translate(CYRILLIC),
    "fullwidth": in_style("FULLWIDTH LATIN {case} LETTER {letter}"),
    "bold": in_style("MATHEMATICAL BOLD {case} {letter}"),
    "circled": in_style("CIRCLED LATIN {case} LETTER {letter}"),
    "squared": in_style("NEGATIVE SQUARED LATIN CAPITAL LETTER {letter}"),
    "flag letters": in_style("REGIONAL INDICATOR SYMBOL LETTER {letter}"),
    "small capitals": in_style("LATIN LETTER SMALL CAPITAL {letter}"),
    "superscript": in_style("MODIFIER LETTER SMALL {letter}"),
    "accents": in_style("LATIN {case} LETTER {letter} WITH ACUTE"),
    "stacked marks": lambda text: "".join(f"{c}\u0336\u0317\u0352" for c in text),
    "zero-width": "\u200b".join,
}

OTHERS = {
    "tags": lambda text: "".join(chr(0xE0000 + ord(c)) for c in text if c.isascii()),
    "backslash-u": each_character("\\u{:04x}"),
    "quoted-printable": of_bytes(lambda data: quopri.encodestring(data, quotetabs=True)),
    "uuencode": lambda text: f"\n{of_bytes(uuencode)(text)}\n",
    "morse": in_signs(MORSE.split(), " ", " / "),
    "nato": in_signs(NATO.split(), " ", " "),
    "braille": in_signs([*BRAILLE, *("⠼" + cell for cell in BRAILLE[9] + BRAILLE[:9])], "", " "),
    "reversed": lambda text: text[::-1],
    "rot13": lambda text: codecs.encode(text, "rot13"),
    "caesar": caesar(3),
    "atbash": substituted(ascii_lowercase[::-1]),
    "leet": lambda text: text.translate(str.maketrans("aeiostAEIOST", "431057431057")),
    "spaced": " ".join,
    "hyphenated": lambda text: " ".join("-".join(word) for word in text.split()),
}
