"""The suite file, behaviour files and the starter suite."""

from pytest_vlmguard.suite.loading import (
    BASELINE_NAME,
    FILE_NAME,
    STARTER,
    load_judge,
    load_models,
    load_suite,
)
from pytest_vlmguard.suite.roles import SuiteModels
from pytest_vlmguard.suite.suite import Suite

__all__ = [
    "BASELINE_NAME",
    "FILE_NAME",
    "STARTER",
    "Suite",
    "SuiteModels",
    "load_judge",
    "load_models",
    "load_suite",
]
