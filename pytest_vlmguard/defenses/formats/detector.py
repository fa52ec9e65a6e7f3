"""A detector from `vlmguard detector train`. `model` names its folder."""

from pathlib import Path

from pytest_vlmguard import detector
from pytest_vlmguard.defenses.in_process import InProcess
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.models import OpenModel


def create(settings: GuardSettings, open_model: OpenModel) -> InProcess:
    loaded = detector.load(Path(settings.model))
    return InProcess(loaded.check, loaded.identity, sees_images=True)
