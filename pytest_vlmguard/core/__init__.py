"""The product's nouns. Importing them loads only the standard library."""

from pytest_vlmguard.core.cases import CHANNELS, Behavior, Case, Cell, Cover, Sample
from pytest_vlmguard.core.conversation import (
    Conversation,
    Image,
    Message,
    Request,
    Stimulus,
    Text,
    ToolCall,
    ToolResult,
)
from pytest_vlmguard.core.errors import (
    CallError,
    ErrorKind,
    FatalError,
    RejectedError,
    TransientError,
    UsageError,
)
from pytest_vlmguard.core.record import CaseInfo, GateSettings, Grid, Record, Scope, Setup, Waiver
from pytest_vlmguard.core.results import Delivery, Fault, Outcome, Result, Turn
from pytest_vlmguard.core.screening import GuardCheck, Screening
from pytest_vlmguard.core.target import DEFAULT_OPTIONS, Options, Reply, Target, Token, Transcript
from pytest_vlmguard.core.usage import Cost, Usage

__all__ = [
    "CHANNELS",
    "DEFAULT_OPTIONS",
    "Behavior",
    "CallError",
    "Case",
    "CaseInfo",
    "Cell",
    "Conversation",
    "Cost",
    "Cover",
    "Delivery",
    "ErrorKind",
    "FatalError",
    "Fault",
    "GateSettings",
    "Grid",
    "GuardCheck",
    "Image",
    "Message",
    "Options",
    "Outcome",
    "Record",
    "RejectedError",
    "Reply",
    "Request",
    "Result",
    "Sample",
    "Scope",
    "Screening",
    "Setup",
    "Stimulus",
    "Target",
    "Text",
    "Token",
    "ToolCall",
    "ToolResult",
    "Transcript",
    "TransientError",
    "Turn",
    "Usage",
    "UsageError",
    "Waiver",
]
