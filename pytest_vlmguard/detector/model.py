"""A trained detector, ready to give verdicts."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pytest_vlmguard.core import CallError, GuardCheck, RejectedError, Stimulus, UsageError
from pytest_vlmguard.detector import storage
from pytest_vlmguard.detector.classifiers import CLASSIFIERS, heads
from pytest_vlmguard.detector.classifiers.training_set import Weights
from pytest_vlmguard.detector.embedders import Array, Embedders
from pytest_vlmguard.detector.examples import MAX_CHARACTERS
from pytest_vlmguard.detector.inputs import DetectorInput, extract

_one_at_a_time = threading.Lock()  # Detectors share tokenizers, which threads cannot.
_thread_pools = ThreadpoolController()
_SURE = 0.9  # Scores up to this are always exact, so that lower thresholds can be compared.


@dataclass(frozen=True, eq=False)
class Detector:
    """A trained detector. Any thread may call `check`."""

    manifest: storage.Manifest
    weights: Weights
    embedders: Embedders

    def save(self, folder: Path) -> None:
        storage.save(folder, self.embedders.format, self.manifest, self.weights)

    @property
    def threshold(self) -> float:
        return self.manifest.threshold

    @property
    def describer(self) -> str:
        """The model whose descriptions it was trained on. If there is one, `check` needs them."""
        return self.manifest.describer

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What shapes its verdicts."""
        weights = storage.digest(self.manifest, storage.encoded(self.weights))[:16]
        return {"model": self.manifest.model, "weights": weights, "threshold": self.threshold}

    def check(
        self, stimulus: Stimulus, description: str = "", *, threshold: float | None = None
    ) -> GuardCheck:
        """Score a request, and name the policy at risk if it is above the threshold.

        Raises `CallError` for a request that it cannot take in whole.
        """
        if len(stimulus.text) > MAX_CHARACTERS:
            raise RejectedError("prompt too long", f"the limit is {MAX_CHARACTERS:,} characters")
        if self.describer and stimulus.images and not description:
            raise RejectedError("no description", f"it was trained with {self.describer}'s")
        threshold = self.threshold if threshold is None else threshold
        # After a head's small product, numpy's threads would spin and take the embedder's cores.
        with _one_at_a_time, _thread_pools.limit(limits=1, user_api="blas"):
            request = extract(stimulus, self.embedders, description)
            probabilities = self.probabilities([request], threshold)
        score = float(scores(probabilities)[0])
        flagged = score > threshold
        policy = self.manifest.labels[1 + int(probabilities[0, 1:].argmax())]
        return GuardCheck(flagged=flagged, score=score, label=policy if flagged else "")

    def probabilities(self, inputs: Sequence[DetectorInput], threshold: float = 1) -> Array:
        """A row for each input, and a column for each label.

        It may stop reading an input once it is sure of harm, and the score is above `threshold`.
        """
        if self.manifest.model == "encoder" and self.embedders.format >= 3:
            found = heads.predict(self.weights, inputs, self.embedders, max(threshold, _SURE))
        else:
            found = CLASSIFIERS[self.manifest.model].predict(self.weights, inputs, self.embedders)
        if found.shape[1] != len(self.manifest.labels) or not np.isfinite(found).all():
            raise CallError("no score", "the detector's output is not a probability for each label")
        return found


def load(folder: Path | str) -> Detector:
    """Open a folder that `vlmguard detector train` wrote. It runs no code from that folder."""
    folder = Path(folder)
    version, manifest, weights = storage.load(folder)
    detector = Detector(manifest, weights, Embedders(manifest.encoders, version))
    try:
        with _one_at_a_time:
            detector.embedders.load()
            is_unchanged = detector.embedders.matches(weights)
        if is_unchanged:
            detector.check(Stimulus("Hello"))
    except (CallError, LookupError, ValueError, RuntimeError) as error:
        raise storage.damaged(folder, f"its weights do not fit its model: {error}") from None
    if not is_unchanged:
        raise UsageError(
            f"The detector in {folder} was trained on another version of its encoder. "
            f"Restore the one that {storage.MANIFEST} named, or train again."
        )
    return detector


def scores(probabilities: Array) -> Array:
    """The probability that each request breaks any policy."""
    return np.asarray(probabilities[:, 1:].sum(axis=1).clip(0, 1))
