"""A detector from `vlmguard detector train`. `model` names its folder."""

from dataclasses import replace
from typing import Any

from pytest_vlmguard import detector
from pytest_vlmguard.core import GuardCheck, Stimulus, UsageError
from pytest_vlmguard.defenses.backend import GuardBackend
from pytest_vlmguard.defenses.in_process import in_thread
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.detector.descriptions import describe
from pytest_vlmguard.models import OpenModel


class DetectorGuard(GuardBackend):
    """The `detector` format."""

    sees_images = True
    judges_replies = False
    keys = ("describer",)

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        super().__init__(settings, open_model)
        self._detector = detector.load(settings.model)
        self._threshold = settings.threshold
        if self._detector.describer and not settings.describer:
            raise UsageError(
                f"it was trained on descriptions by {self._detector.describer}. Set `describer` "
                "to that model's spec."
            )
        if settings.describer and not self._detector.describer:
            raise UsageError("it was trained without descriptions. Remove `describer`.")
        if settings.describer:
            self.model = open_model("describer", replace(settings, model=settings.describer))

    @property
    def identity(self) -> dict[str, Any]:
        describer = {"describer": self.model.identity} if self.model else {}
        return {**self._detector.identity, **describer}

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        description = await describe(self.model, stimulus) if self.model else ""
        return await in_thread(
            lambda: self._detector.check(stimulus, description, threshold=self._threshold)
        )


create = DetectorGuard
