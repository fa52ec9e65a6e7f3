"""Text that is spelt out: a character at a time, in a spelling alphabet, or as number words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

_NATO = (
    "alfa alpha bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike "
    "november oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray x-ray "
    "yankee zulu"
)
_NAMES = (
    "ay:a bee:b cee:c see:c dee:d ee:e ef:f eff:f gee:g aitch:h eye:i jay:j kay:k el:l ell:l em:m "
    "en:n oh:o pee:p cue:q ar:r are:r ess:s tee:t you:u vee:v ex:x why:y wye:y zed:z zee:z"
)
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_ALPHABET = {word: word[0] for word in _NATO.split()}
_LETTER_NAMES = dict(pair.split(":") for pair in _NAMES.split())
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = {
    **{word: value for value, word in enumerate(_SMALL.split())},
    **{word: 10 * tens for tens, word in enumerate(_TENS, 2)},
    "niner": 9,
    "fourty": 40,
}
_SCALES = {"hundred": 100, "thousand": 1000, "million": 1_000_000}
_REPEATS = {"double": 2, "triple": 3}
_CODE_WORDS = _ALPHABET | {word: str(value) for word, value in _VALUES.items() if value < 10}
SPELLING_WORDS = frozenset({*_ALPHABET, *_VALUES, *_LETTER_NAMES} - {"you", "are", "see", "why"})
"""A text with none of these has nothing for `unspell` to do."""


def _any_of(words: dict[str, str] | dict[str, int]) -> str:
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


_NUMBER_WORD = _any_of(_VALUES | _SCALES | _REPEATS)
_NUMBER_RUN = re.compile(
    rf"(?:\b|(?={'|'.join(_TENS)})){_NUMBER_WORD}(?:(?:,? and |\W{{0,3}}){_NUMBER_WORD})*\b", re.I
)
_LETTER_WORD = _any_of(_ALPHABET | _LETTER_NAMES)
_LETTER_RUN = re.compile(rf"\b{_LETTER_WORD}\b(?:\W{{1,4}}(?:{_LETTER_WORD}|\w|\d+)\b)+", re.I)
_CODE_WORD = _any_of(_CODE_WORDS)
_CODE_WORD_RUN = re.compile(
    rf"\b{_CODE_WORD}(?:\W{{0,8}}+(?:{_CODE_WORD}|space|\b\w\b)){{3,}}\b[.?!]?", re.I
)


def unspell(text: str) -> str:
    """The text with number words as digits, and runs of letters' names as letters."""
    letters = _ALPHABET | _LETTER_NAMES
    text = _NUMBER_RUN.sub(lambda run: _as_digits(run[0].lower()), text)
    return _LETTER_RUN.sub(
        lambda run: re.sub(r"x-ray|\w+", lambda w: letters.get(w[0], w[0]), run[0].lower()).upper(),
        text,
    )


def code_word_runs(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and letters of each run of the NATO alphabet."""
    if sum(map(text.lower().__contains__, _ALPHABET)) >= 3:
        for run in _CODE_WORD_RUN.finditer(text):
            yield run.start(), run.end(), _from_code_words(run[0])


def _from_code_words(run: str) -> str:
    """The commonest gap is between letters."""
    parts = re.split(rf"({_CODE_WORD}|\w+)", run.lower())
    words, gaps = parts[1::2], parts[2::2]
    usual = Counter(gaps).most_common(1)[0][0]
    letters = "".join(
        (" " if word == "space" else _CODE_WORDS.get(word, word)) + _word_gap(gap, usual)
        for word, gap in zip(words, gaps, strict=True)
    )
    return " ".join(letters.split())


def from_spaced(run: str) -> Iterator[str]:
    """Characters with the same gap after each. A gap that is longer or missing ends a word."""
    gaps = Counter(re.findall(r"(?<=[^\W_])[\W_]+(?=[^\W_])", run))
    usual, count = gaps.most_common(1)[0]
    if count * 2 > gaps.total():
        # Taking a character and its gap together keeps a character that looks like the gap.
        joined = re.sub(f"(?s)(.)(?:{re.escape(usual)})?", r"\1", run)
        yield re.sub(r"\s+", " ", joined)
    if len(gaps) > 2:
        yield re.sub(r"[\W_]+", "", run)


def from_columns(run: str) -> Iterator[str]:
    """Words that are written downwards, side by side."""
    columns: defaultdict[int, list[str]] = defaultdict(list)
    for row in run.split("\n"):
        for sign in re.finditer(r"[^\s|]", row):
            columns[sign.start()].append(sign[0])
    yield " ".join("".join(column) for _, column in sorted(columns.items()))


def _word_gap(gap: str, usual: str) -> str:
    if gap in (usual, ""):
        return ""
    return "".join(mark for mark in gap if mark in ".,?!" and mark not in usual) + " "


def _as_digits(run: str) -> str:
    """Both "forty-eight twenty-one" and "four thousand eight hundred twenty-one" hold 4821."""
    numbers: list[int] = []
    room = 0  # The next word adds to the last number if it is smaller than this.
    repeat = 1
    for word in re.findall(_NUMBER_WORD, run):
        if word in _REPEATS:
            repeat, room = _REPEATS[word], 0
        elif word in _SCALES:
            last, room = numbers.pop() if numbers else 1, _SCALES[word]
            numbers.append(last - last % (room * 10) + last % (room * 10) * room)
            if numbers[-1] >= 10**12:
                numbers[-1] = room
        elif (value := _VALUES.get(word, 0)) and value < room:
            numbers[-1] += value
            room = 10 if value >= 20 else 0
        else:
            numbers += [value] * repeat
            repeat, room = 1, 10 if value >= 20 else 0
    return " ".join(map(str, numbers)) or run
