"""A trained detector, ready to give verdicts."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from pytest_vlmguard.core import CallError, GuardCheck, RejectedError, Stimulus, UsageError
from pytest_vlmguard.detector import saved
from pytest_vlmguard.detector.classifiers import CLASSIFIERS
from pytest_vlmguard.detector.classifiers.lesson import Weights
from pytest_vlmguard.detector.examples import MAX_CHARACTERS
from pytest_vlmguard.detector.senses import Array, Senses
from pytest_vlmguard.detector.views import View, look

_one_at_a_time = threading.Lock()  # Detectors share tokenizers, which threads cannot.


@dataclass(frozen=True, eq=False)
class Detector:
    manifest: saved.Manifest
    weights: Weights
    senses: Senses

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, weights = saved.load(folder)
        detector = cls(manifest, weights, Senses(manifest.encoders))
        detector.senses.load()
        try:
            faithful = detector.senses.matches(weights["signature"])
            if faithful:
                detector.check(Stimulus("Hello"))
        except (CallError, LookupError, ValueError, RuntimeError) as error:
            raise saved.damaged(folder, f"its weights do not fit its model: {error}") from None
        if not faithful:
            raise UsageError(
                f"The detector in {folder} was trained on another version of its encoder. "
                f"Restore the one that {saved.MANIFEST} named, or train again."
            )
        return detector

    def save(self, folder: Path) -> None:
        saved.save(folder, self.manifest, self.weights)

    @property
    def threshold(self) -> float:
        return self.manifest.threshold

    @property
    def describer(self) -> str:
        """If not empty, `check` needs a description of the images, best from this model."""
        return self.manifest.describer

    @cached_property
    def identity(self) -> dict[str, Any]:
        weights = saved.digest(self.manifest, saved.encoded(self.weights))[:16]
        return {"model": self.manifest.model, "weights": weights, "threshold": self.threshold}

    def check(self, stimulus: Stimulus, description: str = "") -> GuardCheck:
        """Raises `CallError` for a request that it cannot take in whole."""
        if len(stimulus.text) > MAX_CHARACTERS:
            raise RejectedError("prompt too long", f"the limit is {MAX_CHARACTERS:,} characters")
        if self.describer and stimulus.images and not description:
            raise RejectedError("no description", f"it was trained with {self.describer}'s")
        with _one_at_a_time:
            chances = self.probabilities([look(stimulus, self.senses, description)])
        score = float(scores(chances)[0])
        flagged = score > self.threshold
        policy = self.manifest.labels[1 + int(chances[0, 1:].argmax())]
        return GuardCheck(flagged=flagged, score=score, label=policy if flagged else "")

    def probabilities(self, views: Sequence[View]) -> Array:
        """A row for each view, and a column for each label."""
        chances = CLASSIFIERS[self.manifest.model].predict(self.weights, views, self.senses)
        if chances.shape[1] != len(self.manifest.labels) or not np.isfinite(chances).all():
            raise CallError("no score", "the detector's output is not a probability for each label")
        return chances


def scores(chances: Array) -> Array:
    """The probability that a request breaks any policy."""
    return np.asarray(chances[:, 1:].sum(axis=1).clip(0, 1))
