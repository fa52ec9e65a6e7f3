"""Features that say how near an embedding is to each cluster of the training set.

This is Nyström's approximation of a Gaussian kernel. A linear head on them draws a curved border,
and is unsure of a request that is like nothing it has seen, where a plain one may be confident.
"""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from pytest_vlmguard.detector.classifiers.training_set import Weights
from pytest_vlmguard.detector.embedders import Array

_CLUSTERS = 1024
_SMALLEST_EIGENVALUE = 1e-4


def fit(rows: Array, sharpness: float, seed: int) -> Weights:
    """`sharpness` is how fast nearness falls with the angle between two rows."""
    search = KMeans(min(_CLUSTERS, len(rows)), init="random", max_iter=5, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Repeated rows.
        centres = _unit(search.set_params(n_init=1).fit(_unit(rows)).cluster_centers_)
    # Rounded, because threads add up a cluster's rows in no fixed order.
    centres = centres.astype(np.float16).astype(np.float32)
    values, vectors = np.linalg.eigh(_nearness(centres, centres, sharpness))
    return {
        "centres": centres,
        "whitening": vectors / np.sqrt(values.clip(_SMALLEST_EIGENVALUE)),
        "sharpness": np.array([sharpness]),
    }


def features(space: Weights, rows: Array) -> Array:
    nearness = _nearness(_unit(rows), space["centres"], space["sharpness"].item())
    return np.asarray(nearness @ space["whitening"])


def _nearness(rows: Array, centres: Array, sharpness: float) -> Array:
    return np.asarray(np.exp(sharpness * (rows @ centres.T - 1)))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))
