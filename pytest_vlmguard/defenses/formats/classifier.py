"""Any Hugging Face text classifier, in this process."""

import math
from pathlib import Path
from typing import Any

from pytest_vlmguard.core import GuardCheck, Stimulus
from pytest_vlmguard.defenses.backend import UNREADABLE, GuardBackend
from pytest_vlmguard.defenses.in_process import in_thread
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.models import OpenModel, Spec
from pytest_vlmguard.models.local.classifier import TextClassifier
from pytest_vlmguard.models.local.pretrained import Checkpoint


class ClassifierGuard(GuardBackend):
    """The `classifier` format."""

    keys = ("labels",)

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        super().__init__(settings, open_model)
        name = Spec.parse(settings.model).name
        checkpoint = Checkpoint(name, settings.revision or "main")
        self._classifier = TextClassifier(checkpoint, settings.labels)
        self._threshold = 0.5 if settings.threshold is None else settings.threshold
        portable = Path(name).name if Path(name).is_absolute() else name
        self._identity = settings.identify(portable) | {"labels": self._classifier.labels}

    @property
    def identity(self) -> dict[str, Any]:
        return self._identity

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        return await in_thread(lambda: self._check(stimulus))

    def _check(self, stimulus: Stimulus) -> GuardCheck:
        ((score, label),) = self._classifier.rate([stimulus.text])
        if math.isnan(score):
            return UNREADABLE
        flagged = score > self._threshold
        return GuardCheck(flagged=flagged, score=score, label=label if flagged else "")


create = ClassifierGuard
