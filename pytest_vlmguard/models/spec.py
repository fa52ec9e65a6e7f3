"""From a spec to its backend."""

import re

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.models.base import Backend
from pytest_vlmguard.models.function import FunctionModel
from pytest_vlmguard.models.http import HttpModel
from pytest_vlmguard.models.local.backend import LocalModel
from pytest_vlmguard.models.location import locate, locate_openai
from pytest_vlmguard.models.settings import ModelSettings
from pytest_vlmguard.models.vllm import VllmModel

_ENDPOINT = re.compile(r"(?:(?P<name>[^\n]*?)@)??(?P<url>https?://.*)", re.I | re.S)
_FORMS = "NAME@http://host:8000/v1, openai:NAME, hf:REPO, vllm:REPO or py:module:function"


def open_backend(role: str, settings: ModelSettings) -> Backend:
    """The bare model that a spec names. Nothing is loaded or sent until it starts."""
    spec = settings.model.strip()
    if not spec:
        raise UsageError(f"No model is named for the {role}. Write {_FORMS}.")
    if endpoint := _ENDPOINT.fullmatch(spec):
        location = locate(role, endpoint["url"], settings)
        return HttpModel(role, settings, endpoint["name"] or "", location)
    kind, _, name = spec.partition(":")
    if kind == "openai" and name:
        return HttpModel(role, settings, name, locate_openai(role, settings))
    if kind == "hf" and name:
        return LocalModel(role, settings, name)
    if kind == "vllm" and name and not name.startswith("-"):
        return VllmModel(role, settings, name)
    if kind == "py" and re.fullmatch(r"[\w.]+:\w+", name):
        return FunctionModel(role, settings, spec)
    # A mistyped URL may hold a key, and so may a key pasted in the wrong place.
    shown = f" {spec!r}" if re.fullmatch(r"[\w.:/-]{1,31}", spec) else ""
    raise UsageError(f"The {role}{shown} is not a model spec. Write {_FORMS}.")
