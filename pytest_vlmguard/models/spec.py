"""Model specs, such as `NAME@URL` and `hf:REPO`. This is the one place that reads them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.extensions import load_registered, registered
from pytest_vlmguard.models.base import Backend
from pytest_vlmguard.models.function import FunctionModel
from pytest_vlmguard.models.http.endpoint import locate, locate_provider
from pytest_vlmguard.models.http.model import HttpModel
from pytest_vlmguard.models.local.backend import LocalModel
from pytest_vlmguard.models.providers import ENTRY_POINTS, PROVIDERS, Provider
from pytest_vlmguard.models.settings import ModelSettings
from pytest_vlmguard.models.vllm import VllmModel

_ENDPOINT = re.compile(
    r"(?:(?P<name>[^\n]*?)@)??(?P<url>(?P<origin>https?://[^/?#]*).*)", re.I | re.S
)
_PREFIXED = re.compile(r"(?P<kind>[a-z][a-z0-9_-]*):(?P<name>[^\s/-].*|/(?!/).*)", re.S)
_FUNCTION = re.compile(r"[\w.]+:\w+")
_OWN_BACKENDS: dict[str, Callable[[str, ModelSettings, str], Backend]] = {
    "hf": LocalModel,
    "vllm": VllmModel,
    "py": FunctionModel,
}


@dataclass(frozen=True, slots=True, repr=False)
class Spec:
    """A model spec, taken apart. It may hold a key, so it is never printed."""

    kind: str
    """`url`, `hf`, `vllm`, `py` or a provider's prefix. Empty for a text that is no spec."""
    name: str
    """What follows the prefix or precedes the URL, or else the whole text."""
    url: str = ""
    origin: str = field(default="", compare=False)
    """Who would be sent its key: the URL's scheme and host, a provider, or else the whole text."""

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.strip()
        if match := _ENDPOINT.fullmatch(text):
            return cls("url", match["name"] or "", match["url"], match["origin"].lower())
        if match := _PREFIXED.fullmatch(text):
            kind, name = match.groups()
            if kind in _OWN_BACKENDS and (kind != "py" or _FUNCTION.fullmatch(name)):
                return cls(kind, name, origin=text)
            if kind in PROVIDERS or kind in registered(ENTRY_POINTS):
                return cls(kind, name, origin=f"{kind}:")
        return cls("", text, origin=text)

    @property
    def has_weights(self) -> bool:
        """Whether its name is a repository or a folder that this machine loads."""
        return self.kind in ("hf", "vllm")

    @property
    def provider(self) -> Provider | None:
        if self.kind in ("", "url", *_OWN_BACKENDS):
            return None
        row = PROVIDERS.get(self.kind) or load_registered(ENTRY_POINTS, self.kind)
        if not isinstance(row, Provider):
            raise UsageError(
                f"The plug-in {self.kind!r} under {ENTRY_POINTS} is a {type(row).__name__}. "
                "It must be a pytest_vlmguard.Provider."
            )
        return row

    @property
    def is_endpoint(self) -> bool:
        """Whether it is reached over HTTP, with a key of the user's."""
        return self.kind not in ("", *_OWN_BACKENDS)


def spec_forms() -> str:
    """The forms of a spec, to follow "Write"."""
    providers = ", ".join(dict.fromkeys([*PROVIDERS, *registered(ENTRY_POINTS)]))
    return (
        "NAME@http://host:8000/v1, hf:REPO, vllm:REPO, py:module:function or PROVIDER:NAME "
        f"({providers})"
    )


def open_backend(role: str, settings: ModelSettings) -> Backend:
    """The bare model that a spec names. Nothing is loaded or sent until it starts."""
    spec = Spec.parse(settings.model)
    if spec.url:
        return HttpModel(role, settings, spec.name, locate(role, spec.url, settings))
    if settings.api == "custom" and spec.kind:
        raise UsageError(
            f'The {role} has api = "custom", which needs the service\'s address. Write its model '
            "as NAME@URL, or remove `api`, `request` and `reply`."
        )
    if provider := spec.provider:
        endpoint = locate_provider(role, spec.kind, provider, settings)
        return HttpModel(role, settings, spec.name, endpoint)
    if spec.kind:
        return _OWN_BACKENDS[spec.kind](role, settings, spec.name)
    if not spec.name:
        raise UsageError(f"No model is named for the {role}. Write {spec_forms()}.")
    # A mistyped URL may hold a key, and so may a key pasted in the wrong place.
    shown = f" {spec.name!r}" if re.fullmatch(r"[\w.:/-]{1,31}", spec.name) else ""
    raise UsageError(f"The {role}{shown} is not a model spec. Write {spec_forms()}.")
