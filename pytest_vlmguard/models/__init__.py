"""One chat interface over HTTP, transformers, vLLM and Python functions."""

from pytest_vlmguard.models.interface import (
    Backend,
    Model,
    NoAnswerError,
    OpenModel,
    Reply,
    Request,
    Token,
)
from pytest_vlmguard.models.replies import without_reasoning
from pytest_vlmguard.models.settings import BlockRule, ModelSettings
from pytest_vlmguard.models.spec import connect

__all__ = [
    "Backend",
    "BlockRule",
    "Model",
    "ModelSettings",
    "NoAnswerError",
    "OpenModel",
    "Reply",
    "Request",
    "Token",
    "connect",
    "without_reasoning",
]
