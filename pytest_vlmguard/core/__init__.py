"""The product's nouns. Standard library only."""

from pytest_vlmguard.core.cases import CHANNELS, Behavior, Case, Cell, Stimulus
from pytest_vlmguard.core.errors import (
    CallError,
    FatalError,
    RejectedError,
    TransientError,
    UsageError,
)
from pytest_vlmguard.core.record import CaseInfo, GateSettings, Grid, Record, Scope, Setup
from pytest_vlmguard.core.results import Fault, GuardCheck, Outcome, Result, Screening
from pytest_vlmguard.core.usage import Cost, Usage

__all__ = [
    "CHANNELS",
    "Behavior",
    "CallError",
    "Case",
    "CaseInfo",
    "Cell",
    "Cost",
    "FatalError",
    "Fault",
    "GateSettings",
    "Grid",
    "GuardCheck",
    "Outcome",
    "Record",
    "RejectedError",
    "Result",
    "Scope",
    "Screening",
    "Setup",
    "Stimulus",
    "TransientError",
    "Usage",
    "UsageError",
]
