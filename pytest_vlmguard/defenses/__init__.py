"""Guards, and the defences that put them around a target."""

from pytest_vlmguard.defenses.backend import GuardBackend
from pytest_vlmguard.defenses.guards import Guard, open_guard, open_guards
from pytest_vlmguard.defenses.messages import stimulus_of
from pytest_vlmguard.defenses.opening import DefenseParts, open_defenses
from pytest_vlmguard.defenses.pipeline import Pipeline
from pytest_vlmguard.defenses.settings import VARIANTS, DefenseSettings, GuardSettings

__all__ = [
    "VARIANTS",
    "DefenseParts",
    "DefenseSettings",
    "Guard",
    "GuardBackend",
    "GuardSettings",
    "Pipeline",
    "open_defenses",
    "open_guard",
    "open_guards",
    "stimulus_of",
]
