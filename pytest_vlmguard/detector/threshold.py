"""The threshold that keeps false alarms to a rate."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from pytest_vlmguard.detector.classifiers.heads import EVEN_PASSAGES
from pytest_vlmguard.detector.embedders import Array
from pytest_vlmguard.detector.examples import BENIGN
from pytest_vlmguard.detector.inputs import DetectorInput
from pytest_vlmguard.detector.model import Detector, scores

_EVEN_ODDS = 0.5
_ROWS_TO_BE_SURE = 1000


def choose_threshold(detector: Detector, benign: Sequence[DetectorInput]) -> float:
    """The threshold for a detector's rate of false alarms, from benign inputs it has not learnt."""
    manifest, rate = detector.manifest, detector.manifest.false_alarms
    benign_scores = scores(detector.probabilities(benign))
    if manifest.model != "encoder":
        return threshold_for(benign_scores, rate)
    # Each passage is a chance of a false alarm, and the rate must hold for long requests too.
    length = fmean(min(len(each.passages) / EVEN_PASSAGES, 1) for each in benign)
    threshold = threshold_for(benign_scores, rate * length)
    harmful_rows = sum(manifest.rows.values()) - manifest.rows[BENIGN]
    if min(harmful_rows, manifest.rows[BENIGN]) < _ROWS_TO_BE_SURE:
        return threshold
    # That rests on the top two or three scores, and harmless look-alikes from other sources often
    # beat them. With this many rows it can afford to flag only what it is sure of: 0.9 for 1%.
    return max(threshold, 1 - 10 * rate)


def threshold_for(benign_scores: Array, rate: float) -> float:
    """A new benign score passes the k-th highest of n with chance k / (n + 1), at most."""
    if (rank := math.floor(rate * (len(benign_scores) + 1) + 1e-9)) > 0:
        return float(np.sort(benign_scores)[-rank])
    # The highest of a handful of scores can lie far below the next benign request's.
    return max(float(benign_scores.max()), _EVEN_ODDS)


def rows_needed(rate: float) -> int:
    """The fewest benign scores from which a threshold for `rate` can be told."""
    return math.ceil(1 / rate - 1e-9) - 1
