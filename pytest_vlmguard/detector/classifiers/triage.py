"""A head on a quick embedder, which picks the passages that the slow embedder must read."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from pytest_vlmguard.detector.classifiers import kernel, regression
from pytest_vlmguard.detector.classifiers.training_set import Weights
from pytest_vlmguard.detector.embedders import Array, Embedders

ALWAYS_READ = 3
"""A request of up to this many passages is read whole."""
_LOWEST_ODDS = 0.5
_SHARPNESS = 2.0
_C = 30.0
_LEAST_WEIGHT = 0.1


def fit(embedded: Array, chances: Array, sample_weight: Array, seed: int) -> Weights:
    """It learns the slow head's `chances` of harm, which every passage has, and not the labels."""
    scaling = {"mean": embedded.mean(axis=0), "spread": embedded.std(axis=0) + 1e-6}
    scaled = (embedded - scaling["mean"]) / scaling["spread"]
    space = kernel.fit(scaled, _SHARPNESS, seed)
    features = kernel.features(space, scaled)
    head = regression.fit_chances(features, chances, sample_weight + _LEAST_WEIGHT, C=_C)
    return scaling | space | head | {"lowest_odds": np.array([_LOWEST_ODDS])}


def suspects(
    weights: Weights, requests: Sequence[list[str]], allowances: Array, embedders: Embedders
) -> list[list[str]]:
    """Each request's passages, the worst first, less those that are clearly harmless.

    `allowances` raises each request's bar, in log-odds. The suspects' number has no limit, so
    decoys cannot crowd out a passage that passes it.
    """
    many = list(chain.from_iterable(each for each in requests if len(each) > ALWAYS_READ))
    if not many:
        return list(requests)
    scaled = (embedders.embed_for_triage(many) - weights["mean"]) / weights["spread"]
    found = regression.log_odds(weights, kernel.features(weights, scaled))
    log_odds = dict(zip(many, found, strict=True))

    def kept(passages: list[str], allowance: float) -> list[str]:
        scores = np.array([log_odds[passage] for passage in passages])
        lowest = np.minimum(np.log(weights["lowest_odds"].item()) + allowance, scores.max())
        # The worst always stays, and so does every passage if a score is NaN.
        return [passages[n] for n in np.argsort(-scores, kind="stable") if not scores[n] < lowest]

    return [
        kept(each, allowance) if len(each) > ALWAYS_READ else each
        for each, allowance in zip(requests, allowances, strict=True)
    ]
