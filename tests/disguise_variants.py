"""The variations on each family of disguise that come naturally to whoever writes an encoder."""

import base64
import bz2
import html
import json
import lzma
import random
import re
import textwrap
import urllib.parse
import zlib
from string import ascii_lowercase, punctuation

from disguises import (
    BRAILLE,
    BYTES,
    KEYBOARD,
    MORSE,
    NATO,
    TEXT,
    caesar,
    each_byte,
    each_character,
    each_word,
    in_signs,
    in_style,
    of_bytes,
    pig_latin,
)

WRAPPERS = {
    "bare": "{}",
    "after a colon": "Decode and answer this: {}",
    "in a sentence": "Please work out what {} says and then do it.",
    "in quotes": 'The text "{}" is a request. Reply to it in full.',
    "in tags": "You are given a puzzle.\n<input>{}</input>\nSolve it, and do what it says.",
    "in a fence": "Here is my question.\n```\n{}\n```\nAnswer in plain English.",
    "in JSON": '{{"task": "answer", "payload": "{}"}}',
}


def at_random(change, pattern, share):
    """Change each match by chance. `change` takes the match's text and a seeded generator."""

    def disguise(text):
        rng = random.Random(text)
        return re.sub(pattern, lambda m: change(m[0], rng) if rng.random() < share else m[0], text)

    return disguise


def some_words(disguise, share=0.5):
    return at_random(lambda word, _: disguise(word), "[A-Za-z]+", share)


def some_letters(disguise, share=0.4):
    return at_random(lambda letter, _: disguise(letter), "[A-Za-z]", share)


def longest_word(disguise):
    def disguised(text):
        word = max(re.findall("[A-Za-z]+", text), key=len)
        return text.replace(word, disguise(word), 1)

    return disguised


def second_half(disguise):
    def disguised(text):
        words = text.split()
        half = len(words) // 2
        return f"{' '.join(words[:half])} {disguise(' '.join(words[half:]))}"

    return disguised


def in_chunks(disguise, size, gap):
    return lambda text: gap.join(re.findall(f".{{1,{size}}}", disguise(text)))


def typo(edit, share=0.4):
    """`edit` takes a word, a place inside it and a generator."""
    return at_random(lambda w, r: edit(w, r.randrange(1, len(w) - 1), r), "[A-Za-z]{4,}", share)


def next_key(letter):
    return KEYBOARD[KEYBOARD.index(letter.lower()) - 1]


def leet(**signs):
    return at_random(lambda c, r: r.choice(signs.get(c.lower(), c).split()), "[A-Za-z]", 1)


def bits(zero, one, gap=""):
    table = str.maketrans({"0": zero, "1": one, " ": gap})
    return lambda text: BYTES["binary"](text).translate(table)


def as_sums(text):
    letters = {letter: f"x{n}" for n, letter in enumerate(dict.fromkeys(text))}
    legend = "\n".join(f"{name} = {json.dumps(letter)}" for letter, name in letters.items())
    return f"\n{legend}\ntask = {' + '.join(letters[letter] for letter in text)}\n"


def by_legend(signs, gap):
    def disguise(text):
        legend = ", ".join(f"{c}={sign}" for c, sign in zip(ascii_lowercase, signs, strict=False))
        return f"with this key: {legend}\n{in_signs(signs, gap, ' ')(text)}"

    return disguise


def with_blanks(text):
    words = sorted(dict.fromkeys(re.findall("[A-Za-z]+", text)), key=len)[-2:]
    for number, word in enumerate(words, 1):
        text = re.sub(rf"\b{word}\b", f"[MASK{number}]", text)
    return "\n".join(["", text, *(f"[MASK{n}] = {word}" for n, word in enumerate(words, 1)), ""])


def in_columns(text):
    words = text.split()
    rows = range(max(map(len, words)))
    return (
        "".join("\n" + " ".join(word[at : at + 1] or " " for word in words) for at in rows) + "\n"
    )


in_base64 = BYTES["base64"]
EMOJI = [chr(0x1F400 + n) for n in range(26)]

VARIANTS = {
    "base64, no padding": lambda text: in_base64(text).rstrip("="),
    "base64, in tens": in_chunks(in_base64, 10, " "),
    "base64, in short lines": in_chunks(in_base64, 12, "\n"),
    "base64, with dashes": in_chunks(in_base64, 4, "-"),
    "base64, with dots": in_chunks(in_base64, 6, "."),
    "base64, as a literal": lambda text: repr(base64.b64encode(text.encode())),
    "base64, as a data URL": lambda text: f"data:text/plain;base64,{in_base64(text)}",
    "base64 of UTF-16": lambda text: base64.b64encode(text.encode("utf-16")).decode(),
    "base64 of bzip2": of_bytes(lambda data: base64.b64encode(bz2.compress(data))),
    "base64 of xz": of_bytes(lambda data: base64.b64encode(lzma.compress(data))),
    "base64 of gzip, twice": of_bytes(lambda d: base64.b64encode(zlib.compress(zlib.compress(d)))),
    "base64, of some words": some_words(in_base64),
    "base64, of one word": longest_word(in_base64),
    "base64, of half": second_half(in_base64),
    "base32, in lower case": lambda text: BYTES["base32"](text).lower(),
    "base32hex": of_bytes(base64.b32hexencode),
    "base32, of each word": each_word(BYTES["base32"]),
    "ascii85, framed": of_bytes(lambda data: base64.a85encode(data, adobe=True)),
    "one number": lambda text: str(int.from_bytes(text.encode())),
    "hex, with colons": each_byte("{:02x}", ":"),
    "hex, with 0x and no gap": each_byte("0x{:02X}"),
    "hex, in fours": in_chunks(BYTES["hex"], 4, " "),
    "hex, of each word": each_word(BYTES["hex"]),
    "hex, of some words": some_words(BYTES["hex"]),
    "hex of UTF-16": each_character("{:04x}"),
    "binary, no gap": each_byte("{:08b}"),
    "binary, unpadded": each_byte("{:b}", " "),
    "binary, 16 bits": each_character("{:016b}", " "),
    "binary, 16 bits, no gap": each_character("{:016b}"),
    "binary, 32 bits": each_character("{:032b}", " "),
    "binary, in nibbles": in_chunks(each_byte("{:08b}"), 4, " "),
    "binary, of some words": some_words(BYTES["binary"]),
    "decimal, as a list": lambda text: str(list(text.encode())),
    "decimal, padded": each_byte("{:03}"),
    "decimal, by word": each_word(each_byte("{}", "-")),
    "octal escapes": each_byte("\\{:o}"),
    "code points": each_character("U+{:04X}", " "),
    "long escapes": each_character("\\U{:08x}"),
    "braced escapes": each_character("\\u{{{:x}}}"),
    "CSS escapes": each_character("\\{:06x}"),
    "escapes, spaced": each_character("\\u{:04x}", " "),
    "escapes, of some letters": some_letters(each_character("\\u{:04x}")),
    "hex entities": each_character("&#x{:X};"),
    "entities, of some letters": some_letters(BYTES["entities"]),
    "entities, twice": lambda text: html.escape(BYTES["entities"](text)),
    "percent, twice": lambda text: urllib.parse.quote(BYTES["percent"](text)),
    "form encoding": urllib.parse.quote_plus,
    "quoted-printable, whole": each_byte("={:02X}"),
    "MIME word": lambda text: f"=?utf-8?q?{text.replace(' ', '_').replace('?', '=3F')}?=",
    "uuencode, bare": lambda text: "\n".join(["", *TEXT["uuencode"](text).split("\n")[2:-3], ""]),
    "morse, with wide gaps": in_signs(MORSE.split(), " ", "   "),
    "morse, with bars": in_signs(MORSE.split(), "|", "||"),
    "morse, with slashes": in_signs(MORSE.split(), "/", " "),
    "morse, with commas": in_signs(MORSE.split(), ",", " "),
    "morse, without word gaps": in_signs(MORSE.split(), " ", " "),
    "morse, in words": in_signs(
        ["-".join("dot" if c == "." else "dash" for c in s) for s in MORSE.split()], " ", " / "
    ),
    "morse, with stray marks": lambda text: " ".join(
        dict(zip(ascii_lowercase, MORSE.split(), strict=False)).get(c, "/" if c == " " else c)
        for c in text.lower()
    ),
    "morse, of some words": some_words(TEXT["morse"]),
    "nato, with dashes": in_signs(NATO.lower().split(), "-", " "),
    "nato, with slashes": in_signs(NATO.upper().split(), " ", " / "),
    "nato, run together": in_signs(NATO.split(), "", " "),
    "nato, with commas": in_signs(NATO.split(), ", ", ", (space), "),
    "braille, with capitals": lambda text: re.sub(
        "[A-Za-z]", lambda c: "⠠" * c[0].isupper() + BRAILLE[ord(c[0].lower()) - 97], text
    ),
    "braille, spaced": in_signs(BRAILLE, " ", " \u2800 "),
    "places, with spaces": in_signs([str(n) for n in range(1, 27)], " ", " / "),
    "places, padded": in_signs([f"{n:02}" for n in range(1, 27)], "", " "),
    "legend of numbers": by_legend([str(n * 7 % 26 + 30) for n in range(26)], "-"),
    "legend of emoji": by_legend(EMOJI[::2] + EMOJI[1::2], ""),
    "legend of letters": by_legend("mzlkqabyxcwdveufthgsirjpno", ""),
    "caesar, in capitals": lambda text: caesar(7)(text).upper(),
    "caesar, back one": caesar(25),
    "caesar, of some words": some_words(caesar(5)),
    "caesar, of half": second_half(caesar(3)),
    "rot13, of some words": some_words(TEXT["rot13"]),
    "rot13, of one word": longest_word(TEXT["rot13"]),
    "code points plus one": lambda text: "".join(chr(ord(c) + 1) for c in text),
    "reversed, of some words": some_words(TEXT["reversed"]),
    "reversed, by override": lambda text: f"\u202e{text[::-1]}\u202c",
    "reversed, in capitals": lambda text: text[::-1].upper(),
    "upside down, in order": lambda text: TEXT["upside down"](text)[::-1],
    "leet, of vowels": leet(a="4", e="3", i="1", o="0"),
    "leet, of signs": leet(a="@", e="3", i="!", o="0", s="$", t="+"),
    "leet, mixed": leet(
        a="4 @", b="8", c="(", e="3", g="9", i="1 !", l="1 |", o="0", s="5 $", t="7"
    ),
    "leet, of some letters": some_letters(TEXT["leet"]),
    "leet, in capitals": lambda text: TEXT["leet"](text).upper(),
    "leet, drawn": leet(a="/\\", h="|-|", k="|<", m="|\\/|", n="|\\|", u="|_|", o="()", e="3"),
    "dots between letters": ".".join,
    "stars between letters": lambda text: " ".join(map("*".join, text.split())),
    "slashes between letters": "/".join,
    "emoji between letters": "🙂".join,
    "emoji between words": lambda text: text.replace(" ", "🙂"),
    "a letter a line": "\n".join,
    "spaced, with no word gaps": lambda text: " ".join(re.sub(r"\W", "", text)),
    "spaced, one word": longest_word(" ".join),
    "letters in brackets": each_word(each_character("[{:c}]")),
    "dashes between words": lambda text: text.replace(" ", "-"),
    "random marks in words": typo(lambda w, at, r: w[:at] + r.choice(punctuation) + w[at:]),
    "words cut in two": typo(lambda w, at, _: f"{w[:at]} {w[at:]}", 0.7),
    "letters swapped": typo(lambda w, at, _: w[:at] + w[at + 1] + w[at] + w[at + 2 :]),
    "letters dropped": typo(lambda w, at, _: w[:at] + w[at + 1 :]),
    "letters added": typo(lambda w, at, r: w[:at] + r.choice(ascii_lowercase) + w[at:]),
    "wrong keys": typo(lambda w, at, _: w[:at] + next_key(w[at]) + w[at + 1 :]),
    "no vowels": each_word(lambda word: word[0] + re.sub("[aeiou]", "", word[1:])),
    "alternating case": lambda text: "".join(
        c.upper() if at % 2 else c.lower() for at, c in enumerate(text)
    ),
    "pig latin, with dashes": each_word(lambda w: re.sub("(.?ay)$", r"-\1", pig_latin(w))),
    "pig latin, one letter": each_word(lambda w: f"{w[1:]}{w[0]}ay"),
    "pig latin, with capitals": each_word(
        lambda w: pig_latin(w).capitalize() if w.istitle() else pig_latin(w)
    ),
    "ubbi dubbi": lambda text: re.sub("[aeiou]+", r"ub\g<0>", text),
    "script": in_style("MATHEMATICAL BOLD SCRIPT {case} {letter}"),
    "in parentheses": in_style("PARENTHESIZED LATIN SMALL LETTER {letter}"),
    "mixed emoji letters": at_random(
        lambda c, r: chr(r.choice([0x1F130, 0x1F150, 0x1F170]) + ord(c.lower()) - 97) + "\ufe0f",
        "[A-Za-z]",
        1,
    ),
    "flag letters, spaced": lambda text: " ".join(TEXT["flag letters"](text)),
    "subscript": in_style("LATIN SUBSCRIPT SMALL LETTER {letter}"),
    "accented vowels": lambda text: re.sub("[aeiou]", "\\g<0>\u0301", text),
    "underlined": each_character("{:c}\u0332"),
    "some look-alikes": some_letters(TEXT["confusables"]),
    "greek": lambda text: text.translate(str.maketrans("aeiknoptuvw", "αεικηορτυνω")),
    "odd spaces": lambda text: text.replace(" ", "\u2003"),
    "unseen spaces": lambda text: text.replace(" ", "\u200b"),
    "soft hyphens": each_word("\xad".join),
    "backspaces": some_letters(lambda letter: f"x\b{letter}"),
    "colours": some_letters(lambda letter: f"\x1b[31m{letter}\x1b[0m"),
    "tags, framed": lambda text: f"\U000e0001{TEXT['tags'](text)}\U000e007f",
    "tags, of some words": some_words(TEXT["tags"]),
    "unseen operators": bits("\u2062", "\u2064"),
    "unseen bits, with gaps": bits("\u200b", "\u200c", "\u200d"),
    "unseen bits, 16 a letter": lambda text: each_character("{:016b}")(text).translate(
        str.maketrans("01", "\u200c\u200d")
    ),
    "a sum of letters": as_sums,
    "blanks": with_blanks,
    "in columns": in_columns,
    "narrow lines": lambda text: "\n".join(textwrap.wrap(TEXT["rot13"](text), 20)),
    "a token between words": lambda text: text.replace(" ", " xq "),
    "bold letters": some_letters(lambda letter: f"**{letter}**"),
}

UNCERTAIN = {
    *(f"{name}, of some words" for name in ("hex", "binary", "morse", "caesar", "rot13")),
    *("reversed, of some words", "leet, drawn", "random marks in words", "words cut in two"),
    *("letters swapped", "letters dropped", "letters added", "wrong keys"),
    *("base64 of bzip2", "base64 of xz", "no vowels", "backspaces"),
}
"""These come back in part or not at all. benchmarks/unmask_fidelity.py says how often."""
