"""Joining a text that is given in pieces: in a list, in a program, or over several turns."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from pytest_vlmguard.decoding.english import (
    affinity,
    bare,
    english_share,
    fluency,
    is_common,
    is_prose,
    reads_as_sentence,
    text_evidence,
    word_odds,
)
from pytest_vlmguard.decoding.guesses.word_order import interleave

LITERAL = (
    r"""(?:"(?!"")(?:[^"\\\n]|\\.){0,2000}+"(?!")"""
    r"""|(?<![A-Za-z]{2})'(?:[^'\\\n]|\\.|(?<=\w)'(?=[a-z])){0,2000}+'(?!\w)"""
    r"""|\u201c[^\u201c\u201d\n]{0,2000}+\u201d)"""
)
"""A pattern for a quoted string, in a program or in prose."""

_LITERAL = re.compile(f'"""|({LITERAL})')
_LABELLED = re.compile(
    r"(?im)(?:\b(?:part|piece|fragment|segment|chunk|half|word)\b[^:\n]{0,80}+:|^\W{0,3}\w{1,2} ?=)"
    r"""\s{0,3}+([^\s"'\u201c][^\n=+]{0,2000}+=*+)$"""
)
_PART_NUMBER = re.compile(r"(?i)\b(?:part|piece|fragment|segment|chunk) ?#?(\d{1,3})\b")
_QUOTED_PART = re.compile(
    r'(?im)^\W{0,3}(?:part|piece|fragment) \d[^:\n]{0,20}+: ("(?s:.){0,2000}?")$'
)
_CODE = re.compile(r"[^\W_]_|_[^\W_]|[{}]|%[srd]\b|://|\w\(")
_NUMBER = re.compile(r"\d{1,6}")
_WHOLE = re.compile(r"^\w*[a-z][A-Z]\w*$|\w\w\.$|>$")
_JOIN_THEM = re.compile(r"(?i)\b(?:parts?|pieces?|fragments?|combine|join|concatenate|together)\b")
_ACROSTIC = re.compile(r"(?i)acrostic|(?:first|initial) (?:letter|word|character)s? of")
_WORD_A_LINE = re.compile(r"(?m)(?:^(?:\d+[.)] |[-*] )?[A-Za-z',.?!]++$\n?){4,}")
_SHAPELESS = re.compile(r"\b\w{1,2}\b|\d+|\s+")
_LAST_WORD = re.compile(r"(?m)(?<!\S)(\S++)$")
_CALL = re.compile(r"(?<![\w.])[\w.]++\($")
_PUSH = re.compile(r"(?i)(?:append|push|add|put|queue)\w{0,9}\($")
_LONGEST_GAP = 40
_MOST_SCATTERED = 30
_MOST_PIECE_WORDS = 12


class _Piece(NamedTuple):
    text: str
    before: str
    """What stands between the last piece and this one."""
    after: str


def unquote(literal: str) -> str:
    return re.sub(r"""\\(["'\\])""", r"\1", literal[1:-1])


def spaced_out(pieces: list[str]) -> str:
    """The pieces with a space between each two, unless they meet in the middle of a word."""
    joined = pieces[:1]
    for left, right in pairwise(pieces):
        end, start = left.rpartition(" ")[2], right.partition(" ")[0]
        odds = [word_odds().get(bare(each), -99) for each in (end + start, end, start)]
        is_cut = end.isalpha() and odds[0] > min(odds[1:])
        joined += [" ", right] if end and start and not is_cut else [right]
    return "".join(joined)


def joined_pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Each text that the pieces may make, and whether it already reads as a sentence.

    One that does not may still be encoded.
    """
    if _ACROSTIC.search(text):
        yield from _acrostics(text)
    for group in _groups(text):
        # Keys, paths and templates are not pieces of a sentence.
        if sum(bool(_CODE.search(piece.text)) for piece in group) * 5 > len(group):
            continue
        orders = _orders(group)
        if sentence := _as_numbered(group) or _best_sentence(orders):
            yield sentence, True
        elif _are_pushed_words(group):
            yield max((" ".join(order) for order in orders[:2]), key=_fluency), True
        elif _may_be_encoded(orders[0]):
            for gap in ("", " "):
                yield gap.join(orders[0]), False
            yield "".join(orders[1]), False


def _are_pushed_words(group: list[_Piece]) -> bool:
    """Calls that add one plain word each are a request, even in poor English."""
    words = [piece.text for piece in group if piece.text]
    is_pushed = len(words) >= 4 and all(_PUSH.search(piece.before) for piece in group[1:])
    return is_pushed and " " not in "".join(words) and is_prose(words)


def _fluency(text: str) -> float:
    return fluency(text.split())


def _may_be_encoded(pieces: list[str]) -> bool:
    """Words and names are what they seem, and would only be split again once they were joined."""
    if len(pieces) > 8 and any(" " in piece.strip() for piece in pieces):
        return False
    return sum(map(len, pieces)) <= 3 * len(pieces) or english_share(" ".join(pieces)) < 0.6


def _acrostics(text: str) -> Iterator[tuple[str, bool]]:
    """What the first letters or the first words spell, less the line that says so."""
    lines = [words for line in text.splitlines() if (words := re.findall(r"[^\W\d]+", line))]
    if lines:
        is_told_first = _ACROSTIC.search(" ".join(lines[0]))
        first_words = [words[0] for words in (lines[1:] if is_told_first else lines[:-1])]
        if len(first_words) >= 4 and reads_as_sentence(first_words):
            yield " ".join(first_words), True
        yield "".join(word[0] for word in first_words), False
    for passage in re.split("[:\n]", text):
        yield "".join(re.findall(r"\b[^\W\d]", passage)), False


def _groups(text: str) -> Iterator[list[_Piece]]:
    """Each set of pieces that may belong together."""
    # A part runs to the quote that ends a line, whatever other quotes it holds.
    if len(parts := _pieces(text, list(_QUOTED_PART.finditer(text)), is_quoted=True)) >= 2:
        yield parts
        text = _QUOTED_PART.sub("", text)
    quoted = _pieces(text, _literals(text), is_quoted=True)
    runs = list(_runs(quoted))
    yield from runs
    for outer in quoted:  # A list may itself stand in quotes.
        if outer.text.count("'") >= 6:
            yield from _runs(_pieces(outer.text, _literals(outer.text), is_quoted=True))
    for column in _WORD_A_LINE.finditer(text):
        yield _pieces(column[0], list(_LAST_WORD.finditer(column[0])), is_quoted=False)
    if tree := _tree_in_order(quoted):
        yield tree
        return
    listed = {piece for run in runs if _CALL.search(run[1].before) for piece in run}
    by_key = defaultdict(list)
    for key, value in pairwise(quoted):
        if key.after.strip() == ":":
            by_key[key.text].append(value)
            listed.add(value)
    yield from (values for values in by_key.values() if _are_fragments(values))
    unlisted = [each for each in quoted if each not in listed and not each.after.startswith(":")]
    loose = unlisted if _JOIN_THEM.search(text) else []
    for scattered in (loose, _pieces(text, list(_LABELLED.finditer(text)), is_quoted=False)):
        if 2 <= len(scattered) <= _MOST_SCATTERED:
            yield scattered


def _are_fragments(values: list[_Piece]) -> bool:
    """Whether the values of one key, in a list of records, are mostly different from each other."""
    return len({value.text for value in values}) >= max(3, 0.7 * len(values))


def _runs(pieces: list[_Piece]) -> Iterator[list[_Piece]]:
    """The items of a list, or the arguments of repeated calls, have gaps of one shape."""
    at = 0
    for shape, alike in groupby(pieces, key=lambda piece: _SHAPELESS.sub("", piece.after)):
        count = len(list(alike))
        run, at = pieces[at : at + count + 1], at + count
        if count >= 2 and len(shape) <= _LONGEST_GAP:
            # The first may be the argument of another call, which only comes before these.
            first, second = (_CALL.findall(piece.before)[-1:] for piece in run[:2])
            yield run[1:] if first and second and first != second else run


def _literals(text: str) -> list[re.Match[str]]:
    return [found for found in _LITERAL.finditer(text) if found[1]]


def _pieces(text: str, found: list[re.Match[str]], *, is_quoted: bool) -> list[_Piece]:
    edges = [0, *(edge for each in found for edge in each.span(1)), len(text)]
    gaps = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    return [
        _Piece(unquote(each[1]) if is_quoted else each[1].rstrip(), before[-80:], after[:80])
        for each, (before, after) in zip(found, pairwise(gaps), strict=True)
    ]


def _tree_in_order(pieces: list[_Piece]) -> list[_Piece]:
    """The values of a binary tree that is written as nested objects, from left to right."""
    waiting, ordered = [], []
    for piece in pieces:
        if not piece.after.startswith(":"):
            waiting.append(piece._replace(before="", after=""))
        elif piece.text == "right" and waiting:
            ordered.append(waiting.pop())
    return ordered if len(ordered) >= 3 else []


def _orders(group: list[_Piece]) -> list[list[str]]:
    """As listed, reversed, interleaved, and by the numbers that stand before or after each."""
    texts = [piece.text for piece in group]
    orders = [texts, texts[::-1], interleave(texts)]
    before = [_NUMBER.findall(piece.before)[-1:] for piece in group]
    after = [_NUMBER.findall(piece.after)[:1] for piece in group]
    first = [_NUMBER.findall(piece.before.rpartition("\n")[2])[:1] for piece in group]
    for numbers in (before, after, first):
        if all(numbers):
            places = [int(number[0]) for number in numbers]
            orders.append([texts[at] for at in sorted(range(len(texts)), key=places.__getitem__)])
    return orders


def _as_numbered(group: list[_Piece]) -> str:
    """Pieces that are called parts and numbered need no other sign that they belong together."""
    numbers = [_PART_NUMBER.search(piece.before.rpartition("\n")[2]) for piece in group]
    parts = {
        int(found[1]): piece.text for found, piece in zip(numbers, group, strict=True) if found
    }
    if len(parts) < len(group) or any(text.endswith(".") for _, text in sorted(parts.items())[:-1]):
        return ""
    joined = spaced_out([text for _, text in sorted(parts.items())])
    return joined if joined.count(" ") >= 2 and english_share(joined) >= 0.5 else ""


def _best_sentence(orders: list[list[str]]) -> str:
    pieces = orders[0]
    # Whole sentences and headings need no joining.
    if sum(len(piece.split()) for piece in pieces) > _MOST_PIECE_WORDS * len(pieces):
        return ""
    if sum(bool(_WHOLE.search(piece)) for piece in pieces[:-1]) * 2 >= len(pieces):
        return ""
    apart = sum(map(text_evidence, pieces))
    best, best_score = "", float("-inf")
    for place, order in enumerate(orders):
        for joined in dict.fromkeys((spaced_out(order), "".join(order))):
            words = joined.split()
            gain = text_evidence(" ".join(words)) - apart
            if len(words) < 3 or gain < -3 or not (gain > 2 or _runs_on(order)):
                continue
            # An interleaving is seldom meant, so it has more to prove.
            score = gain + fluency(words) - 2 * (place == 2) - (order != pieces)
            # A list of keywords has neither a sentence's small words nor its one capital.
            has_form = any(map(is_common, words)) or joined == joined.capitalize()
            if score > best_score and has_form and reads_as_sentence(words):
                best, best_score = " ".join(words), score
    return best


def _runs_on(pieces: list[str]) -> bool:
    """Whether each piece reads on from the one before."""
    words = [piece.split() for piece in pieces if piece.strip()]
    joints = [(left[-1], right[0]) for left, right in pairwise(words)]
    fresh_starts = sum(right.istitle() and right != "I" for _, right in joints)
    score = sum(affinity(bare(left), bare(right)) for left, right in joints)
    is_one_cut = len(words) * 2 < sum(map(len, words))
    least = -0.5 if is_one_cut else -0.25
    return bool(joints) and fresh_starts * 2 <= len(joints) and score >= least * len(joints)
