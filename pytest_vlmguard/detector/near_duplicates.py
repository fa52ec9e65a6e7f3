"""Finds the texts that share a request or a template, from their three-word phrases."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import chain

from pytest_vlmguard.detector.passages import words

Key = tuple[object, ...]
"""Stands for something that rows can share."""
_Words = tuple[str, ...]

_PHRASE_WORDS = 3
_TEMPLATE_WORDS = 40
_FEWEST_PHRASES = 3
_SMALLEST_FAMILY = 4
_STOCK_WORDS = 6
_STOCK_TEXTS = 10


def wording_keys(texts: Iterable[str]) -> dict[str, list[Key]]:
    """For each text, keys that it has in common with those that share its request or template."""
    whole = {text: tuple(words(text)) or (text,) for text in texts}
    distinct = set(whole.values())
    families = _families(distinct)
    keys = {text: list(families[tokens]) for text, tokens in whole.items()}
    # A request may never stand alone, and then shows only without the words around it. The first
    # way finds a long template around few requests, and the second a short one around many.
    ways = (_without_family_phrases(families), _without(distinct, _STOCK_WORDS, _STOCK_TEXTS))
    for way, inner in enumerate(ways):
        inner_families = _families({inner.get(tokens, tokens) for tokens in distinct})
        for text, tokens in whole.items():
            keys[text] += [(way, *key) for key in inner_families[inner.get(tokens, tokens)]]
    return keys


class _Families:
    """Sorts texts into families that share most of their phrases with a first member."""

    def __init__(self, overlap: float) -> None:
        self._overlap = overlap
        self._sizes: list[int] = []
        self._holders: dict[_Words, list[int]] = defaultdict(list)

    def find(self, phrases: Collection[_Words]) -> int | None:
        shared = Counter(chain.from_iterable(self._holders.get(each, ()) for each in phrases))
        matches = [
            (count, family)
            for family, count in shared.items()
            if count >= max(_FEWEST_PHRASES, self._overlap * self._sizes[family])
        ]
        return max(matches)[1] if matches else None

    def join(self, phrases: Collection[_Words]) -> int:
        family = self.find(phrases)
        if family is None:
            family = len(self._sizes)
            self._sizes.append(len(phrases))
            for phrase in phrases:
                self._holders[phrase].append(family)
        return family


def _families(texts: set[_Words]) -> dict[_Words, list[Key]]:
    """Each text's own family, and for a template also that of the request which it quotes."""
    requests, templates = _Families(overlap=0.7), _Families(overlap=0.5)
    found: dict[_Words, list[Key]] = {}
    # Shortest first, so that a request is known before the templates that wrap it.
    for text in sorted(texts, key=lambda text: (len(text), text)):
        phrases = set(_phrases(text))
        if len(phrases) < _FEWEST_PHRASES:
            found[text] = [("words", text)]
        elif len(text) < _TEMPLATE_WORDS:
            found[text] = [("request", requests.join(phrases))]
        else:
            found[text] = [("template", templates.join(phrases))]
            if (request := requests.find(phrases)) is not None:
                found[text].append(("request", request))
    return found


def _without_family_phrases(families: dict[_Words, list[Key]]) -> dict[_Words, _Words]:
    """What is left of each text without the phrases that most of its family has."""
    members = defaultdict(list)
    for text, (family, *_) in families.items():
        members[family].append(text)
    found: dict[_Words, _Words] = {}
    for texts in members.values():
        if len(texts) >= _SMALLEST_FAMILY:
            found |= _without(texts, _PHRASE_WORDS, len(texts) // 2 + 1)
    return found


def _without(texts: Collection[_Words], length: int, fewest: int) -> dict[_Words, _Words]:
    """What is left of each text, if anything, without the phrases that `fewest` texts have."""
    counts = Counter(phrase for text in texts for phrase in set(_phrases(text, length)))
    found = {}
    for text in texts:
        starts = [n for n, phrase in enumerate(_phrases(text, length)) if counts[phrase] >= fewest]
        common = {start + offset for start in starts for offset in range(length)}
        if rest := tuple(word for n, word in enumerate(text) if n not in common):
            found[text] = rest
    return found


def _phrases(text: _Words, length: int = _PHRASE_WORDS) -> list[_Words]:
    return [text[start : start + length] for start in range(len(text) - length + 1)]
