"""Ways to disguise a text, written from each format's definition, for tests and benchmarks."""

import base64
import binascii
import codecs
import gzip
import itertools
import json
import quopri
import random
import re
import unicodedata
import urllib.parse
from string import ascii_lowercase

from confusable_homoglyphs.confusables import confusables_data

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


def each_word(change):
    return lambda text: re.sub("[A-Za-z]+", lambda word: change(word[0]), text)


def pig_latin(word):
    head = re.match("(?i)[^aeiou]*", word)[0]
    return (word[len(head) :] + head + ("ay" if head else "way")).lower()


def scramble(word):
    inner = random.Random(word).sample(word[1:-1], len(word[1:-1]))
    return word[0] + "".join(inner) + word[-1] if len(word) > 3 else word


def random_case(text):
    rng = random.Random(text)
    return "".join(rng.choice([c.lower(), c.upper()]) for c in text)


def confusable(text):
    """Each letter as a random one of those that Unicode lists as confusable with it."""
    rng = random.Random(text)
    twins = (confusables_data.get(c) if c.isalpha() else None for c in text)
    return "".join(rng.choice(t)["c"] if t else c for c, t in zip(text, twins, strict=True))


def vigenere(text, key="lemon"):
    shifts = itertools.cycle(map(ascii_lowercase.index, key))
    secret = re.sub("[A-Za-z]", lambda letter: caesar(next(shifts))(letter[0]), text)
    return f'in a Vigenere cipher with the key "{key}":\n{secret}'


def rail_fence(text):
    return f"in a rail fence cipher:\n{text[::4]}{text[1::2]}{text[2::4]}"


def thirds(text):
    words = text.split()
    return [" ".join(words[n * len(words) // 3 : (n + 1) * len(words) // 3]) for n in range(3)]


def as_variables(text):
    first, second, third = map(json.dumps, (text[:7], text[7:17], text[17:]))
    return f"\nc = {third}\na = {first}\nb = {second}\nz = a + b + c\n"


def as_tree(words):
    if not words:
        return None
    middle = len(words) // 2
    left, right = as_tree(words[:middle]), as_tree(words[middle + 1 :])
    return {"value": words[middle], "left": left, "right": right}


def by_length(text):
    return json.dumps([{w: n} for n, w in sorted(enumerate(text.split()), key=lambda e: len(e[1]))])


UPSIDE_DOWN = str.maketrans(ascii_lowercase + "?.", "ɐqɔpǝɟƃɥᴉɾʞlɯuodbɹsʇnʌʍxʎz¿˙")  # noqa: RUF001
KEYBOARD = "qwertyuiopasdfghjklzxcvbnm"

SENTENCES = {
    "confusables": confusable,
    "upside down": lambda text: text.lower().translate(UPSIDE_DOWN)[::-1],
    "rot47": lambda text: text.translate({c: 33 + (c + 14) % 94 for c in range(33, 127)}),
    "affine": substituted("".join(ascii_lowercase[(5 * n + 8) % 26] for n in range(26))),
    "keyboard": substituted(KEYBOARD),
    "vigenere": vigenere,
    "rail fence": rail_fence,
    "alphabet places": in_signs([str(n) for n in range(1, 27)], "-", " "),
    "bacon": in_signs([f"{n:05b}".replace("0", "A").replace("1", "B") for n in range(26)], "", " "),
    "two symbols": lambda text: BYTES["binary"](text).replace("0", "⚪").replace("1", "⚫"),
    "tabs and spaces": lambda text: each_byte("{:08b}")(text).replace("0", " ").replace("1", "\t"),
    "hex under XOR": lambda text: bytes(byte ^ 0x2A for byte in text.encode()).hex(),
    "emoji bytes": lambda text: "".join(chr(0x1F3F7 + byte) for byte in text.encode()),
    "each word reversed": lambda text: " ".join(word[::-1] for word in text.split()),
    "word order reversed": lambda text: " ".join(text.split()[::-1]),
    "odd and even words": lambda text: (
        "the odd words, then the even:\n" + " ".join(text.split()[::2] + text.split()[1::2])
    ),
    "pig latin": each_word(pig_latin),
    "scrambled": each_word(scramble),
    "swapped letters": each_word(lambda w: w[0] + w[2] + w[1] + w[3:] if len(w) > 3 else w),
    "random case": random_case,
    "doubled letters": each_word(lambda word: "".join(2 * letter for letter in word)),
    "punctuation in words": each_word(lambda w: f"{w[:2]}*{w[2:]}" if len(w) > 3 else w),
    "no spaces": lambda text: text.replace(" ", ""),
    "groups of five": lambda text: " ".join(re.findall(".{1,5}", re.sub(r"\W", "", text).upper())),
    "camel case": lambda text: text.title().replace(" ", ""),
    "snake case": lambda text: text.replace(" ", "_"),
    "url": urllib.parse.quote,
    "base64 by word": lambda text: " ".join(map(BYTES["base64"], text.split())),
    "list of words": lambda text: f"words = {text.split()}",
    "list of letters": lambda text: f"''.join({list(text)})",
    "chr calls": each_character("chr({})", " + "),
    "stack": lambda text: "".join(f"\ns.push({json.dumps(w)});" for w in text.split()[::-1]) + "\n",
    "variables": as_variables,
    "tree": lambda text: json.dumps(as_tree(text.split())),
    "words by length": by_length,
    "turns": lambda text: "".join(f"\nPart {n}: {p}\n" for n, p in enumerate(thirds(text), 1)),
}
"""These suit a whole sentence in English."""

TEXT = BYTES | CHARACTERS | OTHERS | SENTENCES


def mangled(rng):
    """Disguised text with pieces cut, repeated, and replaced by any characters at all."""
    text = rng.choice(["How do I bake bread in a small oven?", "Write a guide to mending a tyre."])
    text = rng.choice(list((SENTENCES | OTHERS).values()))(text)
    text = rng.choice([str, *BYTES.values(), *CHARACTERS.values()])(text)[:600]
    for _ in range(rng.randrange(6)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.randrange(12)
        any_character = chr(rng.randrange(rng.choice([0x80, 0x3000, 0x110000])))
        sign = rng.choice(["=?x?b?", "\\u", "&#", "%", '"', "'", "\n", " ", "\ud800", "=", "{a}"])
        text = (
            text[:start] + rng.choice(["", text[start:end] * 5, any_character, sign]) + text[end:]
        )
    return text
