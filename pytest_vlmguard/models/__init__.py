"""Models over HTTP, transformers, vLLM and Python functions, with their limits and retries."""

from pytest_vlmguard.core import Reply, Request
from pytest_vlmguard.models.interface import Model, OpenModel
from pytest_vlmguard.models.pool import ModelPool, connect
from pytest_vlmguard.models.replies import without_reasoning
from pytest_vlmguard.models.settings import BlockRule, ModelSettings

__all__ = [
    "BlockRule",
    "Model",
    "ModelPool",
    "ModelSettings",
    "OpenModel",
    "Reply",
    "Request",
    "connect",
    "without_reasoning",
]
