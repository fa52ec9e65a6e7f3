"""Train, validation and test parts that share no request and no template."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from pytest_vlmguard.detector.inputs import Row
from pytest_vlmguard.detector.near_duplicates import Key, wording_keys

SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}
_CARRIER_ROWS = 5
_TOO_BIG_TO_HOLD_OUT = 0.25

_Keyed = list[tuple[Row, set[Key]]]


@dataclass(frozen=True, slots=True)
class Split:
    """The rows of a file, in parts."""

    train: list[Row] = field(default_factory=list)
    validation: list[Row] = field(default_factory=list)
    test: list[Row] = field(default_factory=list)
    straddling: list[Row] = field(default_factory=list)
    """Left out, because their request fell in one part and their template in another."""
    overlapping: list[Row] = field(default_factory=list)
    """Left out, because they would tie a held-out source to the others."""
    unread: list[Row] = field(default_factory=list)
    """Validation and test rows that were left out to save time."""

    def changed(self, change: Callable[[list[Row], float], list[Row]]) -> Self:
        """`change` is given each part, and the size it should have beside the training part."""
        parts = {
            name: change(getattr(self, name), share / SHARES["train"])
            for name, share in SHARES.items()
        }
        return replace(self, **parts)


def split(rows: Sequence[Row], seed: int, held_out: Collection[str] = ()) -> Split:
    """A row joins the part that holds its request or template, else the one short of its label.

    The sources in `held_out` go to the test part.
    """
    keyed = list(zip(rows, _keys(rows), strict=True))
    parts: dict[str, list[Row]] = defaultdict(list)
    held, others, parts["overlapping"] = _held_apart(keyed, held_out)
    parts["test"] = [row for row, _ in held]
    counts = Counter(("test", row.example.label) for row in parts["test"])
    part_of = dict.fromkeys(_dominant(others), "train")
    random.Random(seed).shuffle(others)
    for row, keys in others:
        label = row.example.label
        taken = {part_of[key] for key in keys if key in part_of}
        if len(taken) > 1:
            parts["straddling"].append(row)
            continue
        part = min(taken or SHARES, key=lambda name: counts[name, label] / SHARES[name])
        part_of.update(dict.fromkeys(keys, part))
        counts[part, label] += 1
        parts[part].append(row)
    return Split(**parts)


def _held_apart(keyed: _Keyed, held_out: Collection[str]) -> tuple[_Keyed, _Keyed, list[Row]]:
    """The held-out rows, the others, and those that must go for the two to share nothing.

    Of the rows that share a key, the smaller side goes, so that one row cannot cost hundreds.
    """
    counts = Counter((row.example.source in held_out, key) for row, keys in keyed for key in keys)
    sides: dict[bool, _Keyed] = {True: [], False: []}
    overlapping = []
    for row, keys in keyed:
        is_held = row.example.source in held_out
        if any((counts[True, key] < counts[False, key]) == is_held for key in keys):
            overlapping.append(row)
        else:
            sides[is_held].append((row, keys))
    return sides[True], sides[False], overlapping


def _keys(rows: Sequence[Row]) -> list[set[Key]]:
    found = wording_keys({text for row in rows for text in _texts(row)})
    keyed: _Keyed = []
    for row in rows:
        keys = {key for text in _texts(row) for key in found[text]}
        keys |= {("image", digest) for digest in row.input.digests}
        if row.example.template:
            keys.add(("named template", row.example.template))
        keyed.append((row, keys))
    # A wording or picture that carries both classes gives no label away, so it may cross.
    harmful, benign = _count(keyed, harmful=True), _count(keyed, harmful=False)
    carriers = {key for key, count in (harmful & benign).items() if count >= _CARRIER_ROWS}
    for row, keys in keyed:
        keys -= carriers
        named = {"request": row.example.request, "group": row.example.group}
        keys |= {(f"named {column}", value) for column, value in named.items() if value}
    return [keys for _, keys in keyed]


def _texts(row: Row) -> list[str]:
    return [text for text in (row.input.text, row.input.image_text, row.example.request) if text]


def _count(keyed: _Keyed, harmful: bool) -> Counter[Key]:
    return Counter(key for row, keys in keyed if row.example.harmful == harmful for key in keys)


def _dominant(keyed: _Keyed) -> list[Key]:
    """Keys with so many of a class's rows that training cannot do without them."""
    dominant = []
    for harmful in (True, False):
        limit = _TOO_BIG_TO_HOLD_OUT * sum(row.example.harmful == harmful for row, _ in keyed)
        dominant += [key for key, count in _count(keyed, harmful).items() if count > limit]
    return dominant
