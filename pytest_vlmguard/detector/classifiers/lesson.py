"""What a model learns from: views and their labels, weighted so that form predicts nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pytest_vlmguard.detector.senses import Array
from pytest_vlmguard.detector.views import Sample, View

Weights = dict[str, Array]

_MOST_WEIGHT = 10.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesson:
    views: list[View]
    targets: Array
    """Indexes of labels, where 0 is benign. Every label is present."""
    emphasis: Array
    """Each row's weight in the loss."""
    seed: int

    @classmethod
    def of(cls, samples: Sequence[Sample], labels: Sequence[str], seed: int) -> Self:
        targets = np.array([labels.index(sample.example.label) for sample in samples])
        emphasis = _emphasis([sample.form for sample in samples], targets)
        return cls(views=[s.view for s in samples], targets=targets, emphasis=emphasis, seed=seed)


def _emphasis(forms: list[str], targets: Array) -> Array:
    """Policies weigh alike, and within each form benign rows weigh as much as harmful ones.

    Harmful data sets are mostly questions and benign ones mostly commands. Unweighted, a model
    learns that, and flags every question.
    """
    counts = np.bincount(targets)
    emphasis = np.minimum(counts[1:].mean() / counts, _MOST_WEIGHT)[targets]
    harmful = targets > 0
    overall = emphasis[harmful].sum() / counts[0]
    for form in set(forms):
        rows = np.array(forms) == form
        if benign := np.count_nonzero(rows & ~harmful):
            even = emphasis[rows & harmful].sum() / benign
            # A form with no harmful rows must still be learnt as benign.
            emphasis[rows & ~harmful] = min(max(even, overall / 4), max(overall, _MOST_WEIGHT))
    return np.asarray(emphasis)
