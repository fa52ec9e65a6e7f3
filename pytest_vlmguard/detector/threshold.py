"""The threshold that keeps false alarms to a rate."""

import math

import numpy as np

from pytest_vlmguard.detector.embedders import Array

_EVEN_ODDS = 0.5


def threshold_for(benign_scores: Array, rate: float) -> float:
    """A new benign score passes the k-th highest of n with chance k / (n + 1), at most."""
    if (rank := math.floor(rate * (len(benign_scores) + 1) + 1e-9)) > 0:
        return float(np.sort(benign_scores)[-rank])
    # The highest of a handful of scores can lie far below the next benign request's.
    return max(float(benign_scores.max()), _EVEN_ODDS)


def rows_needed(rate: float) -> int:
    """The fewest benign scores from which a threshold for `rate` can be told."""
    return math.ceil(1 / rate - 1e-9) - 1
