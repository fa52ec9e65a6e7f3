"""Chooses the training rows to read, where reading them all would take too long."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.detector.inputs import Row


def within_budget(rows: Sequence[Row], characters: int, seed: int) -> list[Row]:
    """A sample that shares `characters` evenly among the kinds of row, so rare kinds stay whole.

    A kind is a class, a form and a source. Within a kind the labels take turns, and each label
    keeps one row at least.
    """
    shuffled = sorted(rows, key=lambda row: fingerprint(row.input.fingerprint, seed))
    turns = _running_totals(shuffled, lambda row: (row.example.label, _kind(row)), lambda row: 1)
    in_turn = [shuffled[index] for index in np.argsort(turns, kind="stable")]
    spent = _running_totals(in_turn, _kind, _length)
    ranked = [in_turn[index] for index in np.argsort(spent, kind="stable")]
    is_within = np.cumsum([_length(row) for row in ranked]) <= characters
    places = _running_totals(ranked, lambda row: row.example.label, lambda row: 1)
    kept = list(compress(ranked, is_within | (np.array(places) == 1)))
    before, after = Counter(map(_kind, rows)), Counter(map(_kind, kept))
    return [
        replace(row, stands_for=row.stands_for * before[_kind(row)] / after[_kind(row)])
        for row in kept
    ]


def _running_totals(
    rows: Sequence[Row], group: Callable[[Row], object], amount: Callable[[Row], int]
) -> list[int]:
    totals: Counter[object] = Counter()
    running = []
    for row in rows:
        key = group(row)
        totals[key] += amount(row)
        running.append(totals[key])
    return running


def _kind(row: Row) -> tuple[bool, str, str]:
    return row.example.harmful, row.form, row.example.source


def _length(row: Row) -> int:
    return len(row.input.all_words)
