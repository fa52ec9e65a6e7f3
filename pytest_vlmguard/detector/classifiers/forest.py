"""The paper's random forest, with its trees laid end to end in flat arrays."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from pytest_vlmguard.detector.classifiers.features import features, learn_space
from pytest_vlmguard.detector.classifiers.training_set import TrainingSet, Weights
from pytest_vlmguard.detector.embedders import Array, Embedders
from pytest_vlmguard.detector.inputs import DetectorInput

_TREES = 100
_ROWS_AT_ONCE = 256


def fit(data: TrainingSet, embedders: Embedders) -> Weights:
    space = learn_space(data.inputs)
    forest = RandomForestClassifier(_TREES, random_state=data.seed, n_jobs=-1)
    forest.fit(features(space, data.inputs, embedders), data.targets, data.sample_weight)
    return space | flattened(forest)


def flattened(forest: RandomForestClassifier) -> Weights:
    """A step is the distance from a node to its child, and 0 at a leaf."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    steps = [
        np.column_stack([tree.children_left, tree.children_right])
        - np.arange(tree.node_count)[:, None]
        for tree in trees
    ]
    return {
        "roots": np.cumsum([0, *(tree.node_count for tree in trees[:-1])]),
        "steps": np.concatenate(steps).clip(0).astype(np.uint32),
        "columns": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.uint32),
        "cuts": np.concatenate([tree.threshold for tree in trees]),
        "votes": np.concatenate([tree.value[:, 0] for tree in trees]).astype(np.float16),
    }


def predict(weights: Weights, inputs: Sequence[DetectorInput], embedders: Embedders) -> Array:
    rows = features(weights, inputs, embedders)
    starts = range(0, len(inputs), _ROWS_AT_ONCE)
    return np.concatenate([vote(weights, rows[s : s + _ROWS_AT_ONCE].toarray()) for s in starts])


def vote(weights: Weights, rows: Array) -> Array:
    nodes = np.tile(weights["roots"], (len(rows), 1))
    while True:
        values = np.take_along_axis(rows, weights["columns"][nodes], axis=1)
        # Steps only go forward, so even a forged file cannot make this loop for ever.
        steps = weights["steps"][nodes, (values > weights["cuts"][nodes]).astype(int)].clip(0)
        if not steps.any():
            votes = weights["votes"][nodes].sum(axis=1, dtype=np.float64)
            return np.asarray(votes / votes.sum(axis=1, keepdims=True))
        nodes = nodes + steps
