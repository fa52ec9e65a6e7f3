"""What a model learns from: inputs and labels, weighted so that form predicts nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pytest_vlmguard.detector.embedders import Array
from pytest_vlmguard.detector.inputs import DetectorInput, Row

Weights = dict[str, Array]

_MOST_WEIGHT = 10.0
_LARGE = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingSet:
    """The rows that a model learns from."""

    inputs: list[DetectorInput]
    targets: Array
    """Indexes of labels, where 0 is benign. Every label is present."""
    sample_weight: Array
    """Each row's weight in the loss."""
    sources: Array
    seed: int

    @classmethod
    def of(cls, rows: Sequence[Row], labels: Sequence[str], seed: int) -> Self:
        targets = np.array([labels.index(row.example.label) for row in rows])
        return cls(
            inputs=[row.input for row in rows],
            targets=targets,
            sample_weight=_sample_weight(rows, targets),
            sources=np.array([row.example.source for row in rows]),
            seed=seed,
        )

    def with_benign(self, texts: Sequence[str], weight: float) -> Self:
        """With more benign rows, of no source. Each has `weight` times the mean weight."""
        added = (0, len(texts))
        return replace(
            self,
            inputs=[*self.inputs, *(DetectorInput(text=text) for text in texts)],
            targets=np.pad(self.targets, added),
            sample_weight=np.pad(
                self.sample_weight, added, constant_values=weight * self.sample_weight.mean()
            ),
            sources=np.pad(self.sources, added, constant_values=""),
        )

    @property
    def is_large(self) -> bool:
        """Whether both classes have rows enough for a model to be sure of most requests."""
        return bool(np.bincount(self.targets > 0).min() >= _LARGE)

    @property
    def fingerprints(self) -> Array:
        """A hash of each row, by which an evaluation knows the rows that were trained on."""
        return np.array(sorted({each.fingerprint for each in self.inputs}), np.uint64)


def _sample_weight(rows: Sequence[Row], targets: Array) -> Array:
    """Policies weigh alike, and within each form benign rows weigh as much as harmful ones.

    Harmful data sets are mostly questions and benign ones mostly commands. Unweighted, a model
    learns that, and flags every question.
    """
    forms = np.array([row.form for row in rows])
    stands_for = np.array([row.stands_for for row in rows])
    counts = np.bincount(targets)
    weight = np.minimum(counts[1:].mean() / counts, _MOST_WEIGHT)[targets]
    harmful = targets > 0
    overall = weight[harmful].sum() / counts[0]
    for form in set(forms):
        if (benign := (forms == form) & ~harmful).any():
            even = weight[(forms == form) & harmful].sum() / benign.sum()
            # A form with no harmful rows must still be learnt as benign.
            mean = min(max(even, overall / 4), max(overall, _MOST_WEIGHT))
            weight[benign] = mean * stands_for[benign] / stands_for[benign].mean()
    return np.asarray(weight)
