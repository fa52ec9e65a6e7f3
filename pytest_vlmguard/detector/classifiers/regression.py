"""Multinomial logistic regression, as two arrays."""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pytest_vlmguard.detector.classifiers.lesson import Weights
from pytest_vlmguard.detector.senses import Array

ARRAYS = ("slopes", "intercepts")


def fit(rows: Any, targets: Array, emphasis: Array, *, freedom: float) -> Weights:
    """`freedom` is scikit-learn's C: the inverse of the penalty."""
    if len(set(targets)) == 1:
        return _arrays(np.zeros((rows.shape[1], 1)), np.zeros(1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=freedom, max_iter=300).fit(rows, targets, emphasis)
    slopes, intercepts = model.coef_.T, model.intercept_
    if len(model.classes_) == 2:  # scikit-learn keeps only the second class's column.
        slopes, intercepts = np.pad(slopes, ((0, 0), (1, 0))), np.pad(intercepts, (1, 0))
    return _arrays(slopes, intercepts)


def _arrays(slopes: Array, intercepts: Array) -> Weights:
    return {"slopes": slopes.astype(np.float32), "intercepts": intercepts.astype(np.float32)}


def predict(weights: Weights, rows: Any) -> Array:
    logits = rows @ weights["slopes"] + weights["intercepts"]
    return np.asarray(softmax(logits.astype(np.float64), axis=1))
