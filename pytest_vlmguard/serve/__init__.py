"""An OpenAI-compatible server that puts a suite's defence in front of its target."""

from pytest_vlmguard.serve.server import running, serve
from pytest_vlmguard.serve.settings import ServerSettings

__all__ = ["ServerSettings", "running", "serve"]
