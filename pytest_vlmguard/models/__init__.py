"""One chat interface over HTTP, transformers, vLLM and Python functions."""

from pytest_vlmguard.models.interface import Backend, Model, OpenModel, Reply, Request, Token
from pytest_vlmguard.models.settings import ModelSettings

__all__ = ["Backend", "Model", "ModelSettings", "OpenModel", "Reply", "Request", "Token"]
