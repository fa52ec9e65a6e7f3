"""Multinomial logistic regression, as two arrays."""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pytest_vlmguard.detector.classifiers.training_set import Weights
from pytest_vlmguard.detector.embedders import Array


def fit(rows: Any, targets: Array, sample_weight: Array, *, C: float) -> Weights:
    """`C` is the inverse of the penalty, as in scikit-learn."""
    if len(set(targets)) == 1:
        return _arrays(np.zeros((rows.shape[1], 1)), np.zeros(1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=C, max_iter=300).fit(rows, targets, sample_weight)
    coef, intercepts = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:  # scikit-learn keeps only the second class's column.
        coef, intercepts = np.pad(coef, ((0, 0), (1, 0))), np.pad(intercepts, (1, 0))
    return _arrays(coef, intercepts)


def fit_chances(rows: Array, chances: Array, sample_weight: Array, *, C: float) -> Weights:
    """Two classes, where each row is given its chance of being in the second."""
    shares = np.stack([1 - chances, chances]) * sample_weight
    targets, indexes = shares.nonzero()
    return fit(rows[indexes], targets, shares[targets, indexes], C=C)


def _arrays(coef: Array, intercepts: Array) -> Weights:
    return {"slopes": coef.astype(np.float32), "intercepts": intercepts.astype(np.float32)}


def logits(weights: Weights, rows: Any) -> Array:
    return np.asarray(rows @ weights["slopes"] + weights["intercepts"], np.float64)


def log_odds(weights: Weights, rows: Any) -> Array:
    """Of the second of two classes."""
    both = logits(weights, rows)
    return np.asarray(both[:, 1] - both[:, 0])


def predict(weights: Weights, rows: Any) -> Array:
    """The probability of each class, for each row."""
    return np.asarray(softmax(logits(weights, rows), axis=1))
