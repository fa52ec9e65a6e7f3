"""Chooses the rows to read, where reading them all would take too long."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.detector.inputs import Row
from pytest_vlmguard.detector.settings import TrainingSettings
from pytest_vlmguard.detector.splits import Split

_FALSE_ALARMS_TO_SEE = 10
_VALIDATION_ROWS = 1000
_TEST_ROWS = 500
# A long row teaches less for its length, since only its worst passage is labelled.
_LENGTH_POWER = 1.5


def within_budget(rows: Sequence[Row], characters: int, seed: int) -> list[Row]:
    """A sample that shares `characters` evenly among the kinds of row, so rare kinds stay whole.

    A kind is a class, a form and a source. Within a kind the labels take turns, and each label
    keeps one row at least.
    """
    shuffled = _shuffled(rows, seed)
    turns = _running_totals(shuffled, lambda row: (row.example.label, _kind(row)), lambda row: 1)
    in_turn = [shuffled[index] for index in np.argsort(turns, kind="stable")]
    spent = _running_totals(in_turn, _kind, lambda row: _length(row) ** _LENGTH_POWER)
    ranked = [in_turn[index] for index in np.argsort(spent, kind="stable")]
    is_within = np.cumsum([_length(row) for row in ranked]) <= characters
    places = _running_totals(ranked, lambda row: row.example.label, lambda row: 1)
    kept = list(compress(ranked, is_within | (np.array(places) == 1)))
    before, after = Counter(map(_kind, rows)), Counter(map(_kind, kept))
    return [
        replace(row, stands_for=row.stands_for * before[_kind(row)] / after[_kind(row)])
        for row in kept
    ]


def sampled_for_testing(parts: Split, settings: TrainingSettings) -> Split:
    """The split with no more validation or test rows of a label than their figures need.

    Held-out sources stay whole.
    """
    validation_rows = math.ceil(_FALSE_ALARMS_TO_SEE / settings.false_alarms)
    unread: list[Row] = []

    def sampled(rows: list[Row], most: int) -> list[Row]:
        kept = [row for row in rows if row.example.source in settings.hold_out]
        others = [row for row in rows if row.example.source not in settings.hold_out]
        others = _shuffled(others, settings.seed)
        places = _running_totals(others, lambda row: row.example.label, lambda row: 1)
        for row, place in zip(others, places, strict=True):
            (kept if place <= most else unread).append(row)
        return kept

    validation = sampled(parts.validation, max(validation_rows, _VALIDATION_ROWS))
    return replace(
        parts, validation=validation, test=sampled(parts.test, _TEST_ROWS), unread=unread
    )


def _shuffled(rows: Sequence[Row], seed: int) -> list[Row]:
    return sorted(rows, key=lambda row: fingerprint(row.input.fingerprint, seed))


def _running_totals(
    rows: Sequence[Row], group: Callable[[Row], object], amount: Callable[[Row], float]
) -> list[float]:
    totals: dict[object, float] = defaultdict(float)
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
