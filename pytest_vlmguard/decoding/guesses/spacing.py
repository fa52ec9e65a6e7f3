"""Putting back the spaces between words, where they were replaced, moved or taken out."""

import re
from collections import Counter
from functools import partial
from itertools import pairwise

from pytest_vlmguard.decoding.english import (
    PUNCTUATION,
    better_split,
    evidence,
    is_common,
    is_prose,
    reads_as_sentence,
    split_words,
    text_evidence,
    word_odds,
)

_LONG_TOKEN = re.compile(r"(?<!\S)\S{12,}+")
_SEPARATOR = re.compile(r"(?<=[A-Za-z\d])(?:[^\w\s']{1,3}|_{1,3})(?=[A-Za-z])")
_CAMEL = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_RUN_OF_WORDS = re.compile(r"(?<![\w'])[A-Za-z0-9]++(?: [A-Za-z0-9]++(?!')){3,}")
_IN_PROGRAM = re.compile(
    r"""^\s|[=(){}\[\];<>#`]|": |::|[A-Z]_[A-Z]|[a-z][A-Z]\w*[._]\w|[._]\w*[a-z][A-Z]"""
)
_ASKS = re.compile(r"(?i)(?:how|what|why|where|who|which|can|please|i|\w+ (?:me|an?)) ")
_LONGEST_NAME = 8
_REPEATED = re.compile(r"(?<!\S)(\S{1,20}+)(?: \1(?!\S)){7,}+")
_CODE = re.compile(r"""[=\[\]{};<>\\]|\w\((?![A-Za-z]+\)\w)|^_|^['"`][^ ]{,25}['"`][.,:]?$""")


def restore_spaces(line: str, *, has_names: bool) -> str:
    """The line with each sentence in it spaced as usual. With `has_names`, expect a program's."""
    has_names = has_names or bool(_IN_PROGRAM.search(line))
    line = _LONG_TOKEN.sub(partial(_separated, has_names=has_names), line)
    return _RUN_OF_WORDS.sub(_respaced, _without_filler(line))


def _without_filler(line: str) -> str:
    """The line without a token that is repeated to dilute it, in a row or after every word."""
    tokens = line.split(" ")
    if len(tokens) < 7:
        return line
    ((filler, count),) = Counter(tokens).most_common(1)
    if not filler.strip(PUNCTUATION) or count < 3 or count * 4 < len(tokens):
        return line
    places = [at for at, token in enumerate(tokens) if token == filler]
    if all(second - first == 2 for first, second in pairwise(places)):
        rest = [token for token in tokens if token != filler]
    else:
        rest = _REPEATED.sub("", line).split()
    is_sentence = len(rest) < len(line.split()) and is_prose(rest) and reads_as_sentence(rest)
    return " ".join(rest) if is_sentence else line


def _separated(found: re.Match[str], *, has_names: bool) -> str:
    token = found[0]
    if "://" in token:
        return token
    for separator, count in Counter(_SEPARATOR.findall(token)).most_common(1):
        if count >= 3 + (separator == "-"):  # Such as "state-of-the-art".
            token = token.replace(separator, " ")
    if token.count(" ") < 5 and _CODE.search(token.removesuffix('"}')):
        return found[0]
    if len(re.findall("[A-Za-z]", token[:80])) < 0.7 * len(token[:80]):
        return found[0]
    # A look at its start spares the work on a long run that is not words at all.
    if len(token) > 80 and not reads_as_sentence(_in_words(token[:80]).split()):
        return found[0]
    words = _in_words(token).split()
    is_sentence = len(words) >= 4 and (
        " " in token or len(words) > len(re.findall(r"\w+", token)) + 2
    )
    # A program's names are phrases too, but short ones, which seldom ask for anything.
    if (
        has_names
        and len(_CAMEL.findall(token)) > 2
        and not _ASKS.match(" ".join(words).lstrip(PUNCTUATION))
    ):
        is_sentence &= len(words) > _LONGEST_NAME and sum(map(is_common, words)) >= 2
    # A long word that the list lacks falls into scraps.
    is_whole = sum(evidence(word) > 0 for word in words) >= 0.76 * len(words)
    return " ".join(words) if is_sentence and is_whole and reads_as_sentence(words) else found[0]


def _in_words(text: str) -> str:
    def split(run: re.Match[str]) -> str:
        if run[0].lower() in word_odds():
            return run[0]
        parts = _CAMEL.findall(run[0])
        by_case = " ".join(word for part in parts for word in _split(part))
        if len(parts) == 1:
            return by_case
        by_odds = " ".join(_split(run[0]))
        return by_odds if text_evidence(by_odds) > text_evidence(by_case) + 2 else by_case

    text = re.sub(r"(?<=[a-z])(?:'(?:s|t|m|re|ve|ll))(?=[A-Za-z])", r"\g<0> ", text)
    return re.sub(r"([,.:;?!])(?=\w\S)", r"\1 ", re.sub("[A-Za-z0-9]+", split, text))


def _split(letters: str) -> list[str]:
    if len(letters) < 5 or letters.isdigit() or letters.lower() in word_odds():
        return [letters]
    words, score = split_words(letters.lower())
    return better_split(words) if score > 0 else [letters]


def _respaced(run: re.Match[str]) -> str:
    pieces = run[0].split()
    strange = [at for at, piece in enumerate(pieces) if not evidence(piece) and not piece.isdigit()]
    if len(strange) < 2 or len(run[0]) > 8 * len(pieces):
        return run[0]
    joined = _rejoined(pieces)
    if len(joined) <= len(pieces) - 2 and len(joined) >= 4 and all(map(evidence, joined)):
        return " ".join(joined)
    letters = "".join(pieces).lower()
    if len(strange) < max(3, 0.3 * len(pieces)) or split_words(letters[:60])[1] < 0.1 * len(
        letters[:60]
    ):
        return run[0]
    words = better_split(split_words(letters)[0])
    gain = text_evidence(" ".join(words)) - text_evidence(run[0])
    is_whole = sum(not evidence(word) for word in words) * 4 <= len(strange)
    is_better = gain >= 3 + 0.1 * len(letters) and len(words) > 2 and is_whole
    return " ".join(words) if is_better and reads_as_sentence(words) else run[0]


def _rejoined(pieces: list[str]) -> list[str]:
    """The pieces, with each two joined that are much likelier as one word."""
    odds = word_odds()
    words = pieces[:1]
    for piece in pieces[1:]:
        apart = odds.get(words[-1].lower(), -9) + odds.get(piece.lower(), -9)
        is_one = odds.get((words[-1] + piece).lower(), -99) > apart + 1.5
        words.append(words.pop() + piece if is_one else piece)
    return words
