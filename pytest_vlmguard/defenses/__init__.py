"""Guards, and the defences that put one in front of a target."""

from pytest_vlmguard.defenses.guards import Guard, open_guard, open_guards
from pytest_vlmguard.defenses.messages import stimulus_of
from pytest_vlmguard.defenses.pipeline import Pipeline
from pytest_vlmguard.defenses.settings import VARIANTS, DefenseSettings, GuardSettings

__all__ = [
    "VARIANTS",
    "DefenseSettings",
    "Guard",
    "GuardSettings",
    "Pipeline",
    "open_guard",
    "open_guards",
    "stimulus_of",
]
