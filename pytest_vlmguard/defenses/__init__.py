"""Guards, and the defences that put one in front of a target."""

from pytest_vlmguard.defenses.guards import Guard, open_guard
from pytest_vlmguard.defenses.pipeline import Pipeline
from pytest_vlmguard.defenses.settings import DefenseSettings, GuardSettings

__all__ = ["DefenseSettings", "Guard", "GuardSettings", "Pipeline", "open_guard"]
