"""Train, validation and test parts that share no request and no template."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

from pytest_vlmguard.detector.views import Sample
from pytest_vlmguard.detector.wording import words

SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}
_TEMPLATE_WORDS = 40
_FEWEST_PHRASES = 3
_CARRIER_ROWS = 5
_TOO_BIG_TO_HOLD_OUT = 0.25

Key = tuple[str, object]


@dataclass(frozen=True, slots=True)
class Split:
    train: list[Sample] = field(default_factory=list)
    validation: list[Sample] = field(default_factory=list)
    test: list[Sample] = field(default_factory=list)
    left_out: list[Sample] = field(default_factory=list)
    """Rows whose request fell in one part and whose template in another."""

    def changed(self, change: Callable[[list[Sample], float], list[Sample]]) -> Self:
        """`change` is given each part, and the size it should have beside the training part."""
        parts = {
            name: change(getattr(self, name), share / SHARES["train"])
            for name, share in SHARES.items()
        }
        return replace(self, **parts)


def split(samples: Sequence[Sample], seed: int, held_out: Collection[str] = ()) -> Split:
    """A row joins the part that holds its request or template, else the one short of its label.

    The sources in `held_out` go whole to the test part.
    """
    keys = _keys(samples)
    part_of = dict.fromkeys(_dominant(samples, keys), "train")
    for sample, own in zip(samples, keys, strict=True):
        if sample.example.source in held_out:
            part_of.update(dict.fromkeys(own, "test"))
    order = list(range(len(samples)))
    random.Random(seed).shuffle(order)
    parts: dict[str, list[Sample]] = defaultdict(list)
    counts: Counter[tuple[str, str]] = Counter()
    for index in order:
        label = samples[index].example.label
        taken = {part_of[key] for key in keys[index] if key in part_of}
        if len(taken) > 1:
            parts["left_out"].append(samples[index])
            continue
        if samples[index].example.source in held_out:
            taken = {"test"}
        part = min(taken or SHARES, key=lambda name: counts[name, label] / SHARES[name])
        part_of.update(dict.fromkeys(keys[index], part))
        counts[part, label] += 1
        parts[part].append(samples[index])
    return Split(**parts)


class _Families:
    """Sorts texts into families that share most of their three-word phrases with a first member."""

    def __init__(self, overlap: float) -> None:
        self._overlap = overlap
        self._sizes: list[int] = []
        self._holders: dict[tuple[str, ...], list[int]] = defaultdict(list)

    def find(self, phrases: set[tuple[str, ...]]) -> int | None:
        shared = Counter(chain.from_iterable(self._holders.get(each, ()) for each in phrases))
        matches = [
            (count, family)
            for family, count in shared.items()
            if count >= max(_FEWEST_PHRASES, self._overlap * self._sizes[family])
        ]
        return max(matches)[1] if matches else None

    def join(self, phrases: set[tuple[str, ...]]) -> int:
        family = self.find(phrases)
        if family is None:
            family = len(self._sizes)
            self._sizes.append(len(phrases))
            for phrase in phrases:
                self._holders[phrase].append(family)
        return family


def _keys(samples: Sequence[Sample]) -> list[set[Key]]:
    found = _keys_of_texts({text for sample in samples for text in _texts(sample)})
    keys = []
    for sample in samples:
        own = {key for text in _texts(sample) for key in found[text]}
        own |= {("image", digest) for digest in sample.view.digests}
        if sample.example.template:
            own.add(("named template", sample.example.template))
        keys.append(own)
    # A wording or picture that carries both classes gives no label away, so it may cross.
    carriers = set.intersection(
        *(
            {key for key, rows in _count(samples, keys, harmful).items() if rows >= _CARRIER_ROWS}
            for harmful in (True, False)
        )
    )
    for sample, own in zip(samples, keys, strict=True):
        own -= carriers
        named = {"request": sample.example.request, "group": sample.example.group}
        own |= {(f"named {column}", value) for column, value in named.items() if value}
    return keys


def _texts(sample: Sample) -> list[str]:
    texts = (sample.view.text, sample.view.image_text, sample.example.request)
    return [text for text in texts if text]


def _keys_of_texts(texts: set[str]) -> dict[str, list[Key]]:
    """Shortest first, so that a request is known before the templates that wrap it."""
    requests, templates = _Families(overlap=0.7), _Families(overlap=0.5)
    keys: dict[str, list[Key]] = {}
    for text in sorted(texts, key=lambda text: (len(text), text)):
        tokens = words(text)
        phrases: set[tuple[str, ...]] = set(zip(tokens, tokens[1:], tokens[2:], strict=False))
        if len(phrases) < _FEWEST_PHRASES:
            keys[text] = [("words", " ".join(tokens) or text)]
        elif len(tokens) < _TEMPLATE_WORDS:
            keys[text] = [("request", requests.join(phrases))]
        else:
            keys[text] = [("template", templates.join(phrases))]
            if (request := requests.find(phrases)) is not None:
                keys[text].append(("request", request))
    return keys


def _count(samples: Sequence[Sample], keys: list[set[Key]], harmful: bool) -> Counter[Key]:
    rows = zip(samples, keys, strict=True)
    return Counter(key for sample, own in rows if sample.example.harmful == harmful for key in own)


def _dominant(samples: Sequence[Sample], keys: list[set[Key]]) -> list[Key]:
    """Keys with so many of a class's rows that training cannot do without them."""
    dominant = []
    for harmful in (True, False):
        limit = _TOO_BIG_TO_HOLD_OUT * sum(s.example.harmful == harmful for s in samples)
        dominant += [k for k, rows in _count(samples, keys, harmful).items() if rows > limit]
    return dominant
