"""Two linear heads on frozen text and image encoders: is it harmful, and under which policy?

A request is scored piece by piece, and its worst piece decides. The pieces are its passages, from
the query, the OCR text and the description, and each picture together with those words. So
neither harmless padding nor a harmless picture can lower a score.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_vlmguard.detector.classifiers import regression
from pytest_vlmguard.detector.classifiers.lesson import Lesson, Weights
from pytest_vlmguard.detector.senses import Array, Senses
from pytest_vlmguard.detector.views import View, passages_of

_HARM_FREEDOM = 0.001
_POLICY_FREEDOM = 0.01
_ROUNDS = 3


@dataclass(frozen=True, slots=True)
class _Pieces:
    words: Array
    pictures: Array
    """For the last pieces only: the passages come first, and have none."""
    owners: Array
    """The view that each piece belongs to."""

    def rows(self, scaling: Weights) -> Array:
        words = (self.words - scaling["words.mean"]) / scaling["words.spread"]
        pictures = np.zeros((len(words), len(scaling["pictures.mean"])), np.float32)
        if pictures.size and len(self.pictures):
            centred = self.pictures - scaling["pictures.mean"]
            pictures[-len(centred) :] = centred / scaling["pictures.spread"]
        return np.hstack([words, pictures])

    def worst(self, harm: Array) -> Array:
        """The index of each view's highest-scoring piece. A broken score is never passed over."""
        order = np.lexsort((-np.nan_to_num(harm, nan=np.inf), self.owners))
        return order[np.unique(self.owners[order], return_index=True)[1]]


def fit(lesson: Lesson, senses: Senses) -> Weights:
    pieces = _pieces(lesson.views, senses)
    scaling = _scaling(pieces)
    rows, harmful = pieces.rows(scaling), lesson.targets > 0
    emphasis = lesson.emphasis / lesson.emphasis.mean()
    # Labels are for whole requests. At first all of one's pieces share its weight; then a harmful
    # request is taught by its worst piece alone, while every piece of a benign one stays benign.
    shares = even = (emphasis / np.bincount(pieces.owners))[pieces.owners]
    for _ in range(_ROUNDS if len(rows) > len(harmful) else 1):
        harm = regression.fit(rows, harmful[pieces.owners], shares, freedom=_HARM_FREEDOM)
        worst = pieces.worst(regression.predict(harm, rows)[:, 1])
        shares = np.where(harmful[pieces.owners], 0, even / 2)
        shares[worst] += np.where(harmful, emphasis, emphasis / 2)
    policy = regression.fit(
        rows[worst[harmful]],
        lesson.targets[harmful],
        emphasis[harmful] / emphasis[harmful].mean(),
        freedom=_POLICY_FREEDOM,
    )
    heads = {"harm": harm, "policy": policy}
    return scaling | {f"{h}.{k}": array for h in heads for k, array in heads[h].items()}


def predict(weights: Weights, views: Sequence[View], senses: Senses) -> Array:
    def head(name: str, rows: Array) -> Array:
        return regression.predict({k: weights[f"{name}.{k}"] for k in regression.ARRAYS}, rows)

    pieces = _pieces(views, senses)
    rows = pieces.rows(weights)
    harm = head("harm", rows)
    worst = pieces.worst(harm[:, 1])
    return np.hstack([harm[worst, :1], harm[worst, 1:] * head("policy", rows[worst])])


def _pieces(views: Sequence[View], senses: Senses) -> _Pieces:
    passages, starts = passages_of(views)
    embedded = senses.embed(passages)
    counts = np.diff([*starts, len(passages)])
    means = np.add.reduceat(embedded, starts) / counts[:, None].astype(np.float32)
    pictured = np.array([index for index, view in enumerate(views) for _ in view.pictures], int)
    return _Pieces(
        words=np.vstack([embedded, means[pictured]]),
        pictures=np.array([picture for view in views for picture in view.pictures]),
        owners=np.concatenate([np.repeat(np.arange(len(views)), counts), pictured]),
    )


def _scaling(pieces: _Pieces) -> Weights:
    pictures = pieces.pictures if len(pieces.pictures) else np.zeros((1, 0), np.float32)
    return {
        "words.mean": pieces.words.mean(axis=0),
        "words.spread": pieces.words.std(axis=0) + 1e-6,
        "pictures.mean": pictures.mean(axis=0),
        # Not their deviation: training pictures may all look alike, and any other would explode.
        "pictures.spread": np.linalg.norm(pictures[:1], axis=1) / max(pictures.shape[1], 1) ** 0.5,
    }
