"""Models over HTTP, transformers, vLLM and Python functions, with their limits and retries."""

from pytest_vlmguard.core import Reply, Request
from pytest_vlmguard.models.interface import Model, OpenModel
from pytest_vlmguard.models.pool import ModelPool, connect
from pytest_vlmguard.models.providers import Provider
from pytest_vlmguard.models.reasoning import without_reasoning
from pytest_vlmguard.models.replies import with_what_came
from pytest_vlmguard.models.settings import BlockRule, ModelSettings, Price
from pytest_vlmguard.models.spec import Spec, spec_forms

__all__ = [
    "BlockRule",
    "Model",
    "ModelPool",
    "ModelSettings",
    "OpenModel",
    "Price",
    "Provider",
    "Reply",
    "Request",
    "Spec",
    "connect",
    "spec_forms",
    "with_what_came",
    "without_reasoning",
]
