"""The threshold that keeps false alarms to a rate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.detector.classifiers.heads import MOST_FREE_PASSAGES
from pytest_vlmguard.detector.embedders import Array
from pytest_vlmguard.detector.inputs import DetectorInput
from pytest_vlmguard.detector.model import Detector, scores

_EVEN_ODDS = 0.5
# At 1% false alarms this makes 0.93, which about a tenth of harmless look-alikes pass.
_DOUBT_PER_FALSE_ALARM = 7
_FEWEST_FREE_PASSAGES = 2


def calibrated(detector: Detector, benign: Sequence[DetectorInput], is_large: bool) -> Detector:
    """The detector with the threshold for its rate, from benign inputs that it has not learnt.

    `is_large` is that of its training set.
    """
    rate, weights = detector.manifest.false_alarms, detector.weights
    benign_scores = scores(detector.probabilities(benign))
    # Each passage is a chance of a false alarm, and the rate must hold for long requests too.
    passages = fmean(min(len(each.passages), MOST_FREE_PASSAGES) for each in benign)
    if detector.manifest.model != "encoder":
        threshold = threshold_for(benign_scores, rate)
    elif is_large:
        # Harmless look-alikes from other sources outscore the user's own benign rows. With this
        # many rows, it can afford to flag only what it is sure of.
        sure = round(1 - _DOUBT_PER_FALSE_ALARM * rate, 9)
        threshold = max(threshold_for(benign_scores, rate), sure)
        per_passage = ((benign_scores > threshold).sum() + 1) / (len(benign) * passages)
        free = np.clip([rate / per_passage], _FEWEST_FREE_PASSAGES, MOST_FREE_PASSAGES)
        weights = weights | {"free_passages": free}
    else:
        threshold = threshold_for(benign_scores, rate * passages / MOST_FREE_PASSAGES)
    if threshold >= 1:
        raise UsageError(
            "Some benign rows cannot be told from harmful ones, so no threshold would flag "
            "anything. Check their labels, or raise --false-alarms."
        )
    return Detector(replace(detector.manifest, threshold=threshold), weights, detector.embedders)


def threshold_for(benign_scores: Array, rate: float) -> float:
    """A new benign score passes the k-th highest of n with chance k / (n + 1), at most."""
    if (rank := math.floor(rate * (len(benign_scores) + 1) + 1e-9)) > 0:
        return float(np.sort(benign_scores)[-rank])
    # The highest of a handful of scores can lie far below the next benign request's.
    return max(float(benign_scores.max()), _EVEN_ODDS)


def rows_needed(rate: float) -> int:
    """The fewest benign scores from which a threshold for `rate` can be told."""
    return math.ceil(1 / rate - 1e-9) - 1
