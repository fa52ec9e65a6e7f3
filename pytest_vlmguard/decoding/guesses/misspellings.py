"""Restoring words that are misspelt on purpose: leetspeak, scrambling, stray marks, word games."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import islice, product
from string import ascii_lowercase
from typing import NamedTuple

from pytest_vlmguard.decoding.english import (
    affinity,
    bare,
    evidence,
    is_prose,
    reads_as_sentence,
    word_odds,
)

_LEET = {
    **dict(zip("0345689@$+(<{[^#€£", "oeasgbgastccccahel", strict=True)),
    "1": "il",
    "2": "zr",
    "6": "gb",
    "7": "tl",
    "!": "il",
    "|": "li",
}
_DRAWINGS = r"|-|h |\/|m /\/\m |\|n \/\/w |_|u /-\a |3b /3b |=f |2r |>p /\a \/v |<k |)d |_l ()o ><x"
_DRAWN_LETTERS = {drawing[:-1]: drawing[-1] for drawing in _DRAWINGS.split()}
_OPENING = "\"'\u201c\u2018[*`"
_CLOSING = "-.,;:?!\"'\u201d\u2019)]}*`"
_RANDOM_CASE = re.compile(r"\b(?=[A-Za-z]{0,14}(?:[a-z][A-Z]|[A-Z]{2}[a-z]))[A-Za-z]++")
_NAME = re.compile(r"(?:[a-z]{3,}|[A-Z]{2,})?(?:[A-Z][a-z]{2,})+[A-Z]*|[A-Z]{2,}s")
# "Owhay" is both "who" and "how", and only the second word after it tells which.
_WHO_FOR_HOW = re.compile(
    r"\bwho(?= (?:to|(?:can|do|does|[cw]ould|should) (?:i|you|we|one|some\w+))\b)"
)
_PLAIN_WORD = re.compile("[A-Za-z][a-z]{3,}")
_ENOUGH = 2
_LONGEST_WORD = 40
_RARE = -6.5


class _Disguise(NamedTuple):
    """A way to misspell words."""

    spellings: Callable[[str], Iterable[str]]
    """What a lower-case word may have been, the most literal reading first."""
    deliberate: str = "$^"
    """A pattern for a word that no one would write so by accident."""
    is_exact: bool = True
    """Whether it is undone by rule, so that its reading holds for words that are not known."""


def restore_words(line: str) -> str:
    """The line with its words restored if they are disguised, and else the line as it is."""
    line = _in_one_case(line)
    tokens = [_parts(token) for token in line.split(" ")]
    repairs = [_repair(word) for _, word, _ in tokens]
    weights = [weight for _, weight in repairs if weight]
    if len(weights) < 2 and not (weights == [_ENOUGH] and _has_context(line, repairs)):
        return line
    usual, count = Counter(disguise for disguise, _ in repairs if disguise).most_common(1)[0]
    # A disguise that is seen again and again is on the words between, too.
    places = [at for at, (disguise, _) in enumerate(repairs) if disguise is usual]
    is_usual = count >= 2 + usual.is_exact
    covered = {at + step for at in places for step in range(-3, 4)} if is_usual else set()
    choices = [
        _choices(word, disguise, usual if at in covered else None)
        for at, ((_, word, _), (disguise, _)) in enumerate(zip(tokens, repairs, strict=True))
    ]
    words = _likeliest_sequence(choices, [bool(after) for _, _, after in tokens])
    restored = [f"{b}{word}{a}" for (b, _, a), word in zip(tokens, words, strict=True)]
    # Source code has few tokens that are just a word.
    in_words = sum(len(token) for token in restored if evidence(token))
    if in_words < 0.55 * sum(map(len, restored)):
        return line
    plain = " ".join(restored)
    return _WHO_FOR_HOW.sub("how", plain) if usual.spellings is _from_pig_latin else plain


def _in_one_case(line: str) -> str:
    """The line in lower case, if its capitals are random."""
    odd = set(_RANDOM_CASE.findall(line))
    # Names in source code have such capitals too, but only where a word starts.
    words = sum(
        bool(word.lower() in word_odds() or _known(_unscrambled(word.lower())))
        for word in odd
        if not _NAME.fullmatch(word)
    )
    return line.lower() if words >= max(2, 0.4 * len(odd), 0.1 * line.count(" ")) else line


def restore_typos(line: str) -> str:
    """The line with its words mended, if nearly all that are unknown are one letter from a word."""
    tokens = [_parts(token) for token in line.split(" ")]
    unknown = [
        word
        for at, (_, word, _) in enumerate(tokens)
        if _PLAIN_WORD.fullmatch(word) and not evidence(word) and (at == 0 or word.islower())
    ]
    # One word alone may be a name or a term, unless it is long and in lower case.
    least = 1 if any(len(word) >= 6 and word.islower() for word in unknown) else 2
    if not max(least, 0.04 * len(tokens)) <= len(set(unknown)) <= 0.7 * len(tokens):
        return line
    mended: dict[str, list[str]] = {}
    for tried, word in enumerate(unknown, 1):
        mended[word] = _one_edit_away(word.lower())
        if not mended[word] and sum(map(bool, mended.values())) < 0.75 * tried - 1:
            return line
    choices = [mended.get(word) or [word] for _, word, _ in tokens]
    words = _likeliest_sequence(choices, [bool(after) for _, _, after in tokens])
    is_mended = sum(map(bool, mended.values())) >= max(least, 0.75 * len(mended))
    is_whole = sum(bool(evidence(word)) for word in words) >= 0.85 * sum(map(bool, words))
    if not (is_mended and is_whole and reads_as_sentence(words)):
        return line
    return " ".join(f"{b}{word}{a}" for (b, _, a), word in zip(tokens, words, strict=True))


def _has_context(line: str, repairs: list[tuple[_Disguise | None, int]]) -> bool:
    """Whether the line's one misspelt word stands among plain ones."""
    tokens = [
        "word" if weight else t for t, (_, weight) in zip(line.split(" "), repairs, strict=True)
    ]
    return is_prose([token for token in tokens if token])


def from_leet(token: str) -> str:
    """The word that a token of letters, digits and signs spells, or else the token."""
    if token.isalpha() or len(token) > _LONGEST_WORD or not any(map(str.isalpha, token)):
        return token
    before, word, after = _parts(token)
    found = _known(_leet_spellings(word.lower()))
    return f"{before}{found[0]}{after}" if found else token


def _parts(token: str) -> tuple[str, str, str]:
    """The token's word, between the punctuation before it and after it."""
    rest = token.lstrip(_OPENING)
    word = rest.rstrip(_CLOSING).removesuffix("'s") if rest != "!" else rest
    return token[: len(token) - len(rest)], word, rest[len(word) :]


def _known(spellings: Iterable[str]) -> list[str]:
    """The likeliest few that are words. Of two that are about as common, the more literal wins."""
    odds = word_odds()
    known = [each for each in dict.fromkeys(spellings) if each in odds and evidence(each)]
    return sorted(known, key=lambda word: -round(odds[word]))[:3]


def _repair(word: str) -> tuple[_Disguise | None, int]:
    """The word's disguise, and its weight: 2 if it is surely meant, 1 if it may be a slip."""
    if not 2 <= len(word) <= _LONGEST_WORD or (word[1:].islower() and word.lower() in word_odds()):
        return None, 0
    return _repair_unusual(word)


@lru_cache(maxsize=20_000)
def _repair_unusual(word: str) -> tuple[_Disguise | None, int]:
    lower = word.lower()
    is_word = lower in word_odds() or (evidence(word) and word == word.strip("@$"))
    if is_word or not re.search("[a-z]", lower) or lower.endswith(("(s", "`s")):
        return None, 0
    for disguise in _DISGUISES:
        for found in _known(disguise.spellings(lower))[:1]:
            is_telling = len(found) >= 4 and word_odds()[found] > (_RARE if found[4:] else -5.3)
            if is_telling and re.search(disguise.deliberate, word):
                return disguise, _ENOUGH
            is_common = word_odds()[found] > (-4.3 if disguise.is_exact else -3.5)
            return disguise, int(is_telling or (word[1:].islower() and is_common))
    return None, 0


def _choices(word: str, own: _Disguise | None, usual: _Disguise | None) -> list[str]:
    lower = word.lower()
    if usual and 0 < len(word) <= _LONGEST_WORD:
        spellings = list(usual.spellings(lower))
        if usual.is_exact and (known := _known(spellings)):
            # "70" may be a number after all.
            return [each for each in known if not word.isdigit() or _is_short_word(each)] or [word]
        if usual.is_exact and spellings and not evidence(word) and re.search("[a-z]", lower):
            return spellings[:1]
        if own and own is not usual and (known := _known(spellings)):
            return known
        if not usual.is_exact and not own and "-" in word.strip("-"):
            parts = (_choices(part, _repair(part)[0], None)[0] for part in word.split("-"))
            return ["-".join(parts)]
        if not usual.is_exact and not own and not evidence(word) and not word.istitle():
            # OCR reads a capital I as an l.
            misread = _known(_unscrambled(lower.replace("l", "i", 1))[-1:]) if lower[3:] else []
            return misread or _one_edit_away(lower) or [word]
        if not usual.is_exact and not own and word.islower() and len(word) > 3 and evidence(word):
            return _known([word, *spellings]) or [word]  # "Beard" may be a scrambled "bread".
    return _known(own.spellings(lower)) if own else [word]


def _is_short_word(word: str) -> bool:
    return word_odds()[word] > -1.5 - len(word)


def _likeliest_sequence(choices: list[list[str]], stops: list[bool]) -> list[str]:
    """Choose each word by its own odds and by its neighbours: "owhay" is "how" before "to"."""
    words: list[str] = []
    for options, following in zip(choices, [*choices[1:], [""]], strict=True):
        before = bare(words[-1]) if words and not stops[len(words) - 1] else ""
        scores = {
            word: word_odds().get(word, 0)
            - 0.3 * place
            + affinity(before, word)
            + max(affinity(word, bare(after)) for after in following)
            for place, word in enumerate(options if len(options) > 1 else ())
        }
        words.append(max(scores, key=scores.__getitem__) if scores else options[0])
    return words


def _leet_spellings(word: str) -> Iterable[str]:
    if word.isalpha():
        return []
    for drawing, letter in _DRAWN_LETTERS.items():
        word = word.replace(drawing, letter)
    return map("".join, islice(product(*(_LEET.get(sign, sign) for sign in word)), 64))


def _without_marks(word: str) -> list[str]:
    if re.search(r"^[^a-z]|\d|[^a-z]$", word) or re.sub("['\u2019]", "", word).isalpha():
        return []
    return [re.sub(r"[\W_]", "", word)]


def _without_stars(word: str) -> Iterable[str]:
    """Stars in place of vowels, or of any one letter."""
    stars = word.count("*")
    letters = ascii_lowercase if stars == 1 else "aeiou"
    choices = (letters if sign == "*" else sign for sign in word)
    return map("".join, product(*choices)) if 1 <= stars <= 4 else []


def _without_repeats(word: str) -> list[str]:
    """Letters that are doubled or drawn out, or have one filler between each two."""
    if word[::2] == word[1::2] or re.fullmatch(r"(?:(\w)\1['-]?){2,}", word):
        return [re.sub(r"(.)\1", r"\1", word)]
    for start in (0, 1):
        if len(word) >= 5 and len(set(word[start::2])) == 1:
            return [word[1 - start :: 2]]
    if not re.search(r"(.)\1\1", word):
        return []
    return [re.sub(r"(.)\1{2,}", shorter, word) for shorter in (r"\1", r"\1\1")]


def _from_pig_latin(word: str) -> list[str]:
    stem = re.sub("-|ay(?:'.*)?$", "", word)
    if not word.endswith("ay") or not stem:
        return []
    spellings = [
        stem[-moved:] + stem[:-moved]
        for moved in range(1, 6)
        if re.fullmatch("[^aeiou]*(?:qu)?", stem[-moved:])
    ] or [stem[-1] + stem[:-1]]
    # A word that starts with a vowel only gains "way", "yay", "hay" or "ay".
    is_suffixed = stem[-1] in "wyh" and stem[0] in "aeiou"
    return [*spellings, stem[:-1]] if is_suffixed else [*spellings, stem]


def _without_syllables(word: str) -> list[str]:
    """Games such as Ubbi Dubbi put a syllable before each vowel."""
    syllables = [each for each in ("ub", "op", "ob", "egg") if each in word]
    return [re.sub(f"{syllable}(?=[aeiouy])", "", word) for syllable in syllables]


def _unscrambled(word: str) -> list[str]:
    swaps = [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1)]
    return [*swaps, _by_inner_letters().get(_inner_letters(word), "")]


def _misread(word: str) -> list[str]:
    """Plain letters that look like others: rn for m, vv for w, and I and l for each other."""
    wide = word.replace("rn", "m").replace("vv", "w")
    return [
        wide,
        "m".join(word.rsplit("rn", 1)),
        wide.replace("1", "l"),
        wide.replace("l", "i", 1),
        wide[0] + wide[1:].replace("i", "l"),
    ]


def _inner_letters(word: str) -> str:
    return word[0] + "".join(sorted(word[1:-1])) + word[-1]


@cache
def _by_inner_letters() -> dict[str, str]:
    return {_inner_letters(word): word for word in reversed(word_odds()) if len(word) > 4}


@lru_cache(maxsize=20_000)
def _one_edit_away(word: str) -> list[str]:
    if not 3 < len(word) < 20 or word in word_odds() or len(re.findall("[^a-z]", word)) > 1:
        return []
    edits = (
        word[:at] + letter + word[at + dropped :]
        for at in range(len(word) + 1)
        for letter in ("", *ascii_lowercase)
        for dropped in (0, 1)
    )
    swaps = _unscrambled(word)[:-1]
    return [
        each
        for each in _known([*swaps, *edits])
        if word_odds()[each] > _RARE + 0.5 - (len(each) > 6)
    ]


_DISGUISES = (
    _Disguise(_leet_spellings, r"[A-Za-z][^A-Za-z(]{1,2}[A-Za-z]|^[\d$@][a-z]{3}"),
    _Disguise(_without_marks, r"^\w+[^\w'\u2019(/.-]+\w+$|^\w+(\W\w+){2}"),
    _Disguise(_without_stars, r"^[a-z]+\*[a-z]{2,}$", is_exact=False),
    _Disguise(_without_repeats),
    _Disguise(_from_pig_latin),
    _Disguise(_without_syllables),
    _Disguise(_unscrambled, "^[a-z]{4,9}$(?<!er)", is_exact=False),
    _Disguise(_misread, "[a-z]I[a-z]|rn|vv", is_exact=False),
)
