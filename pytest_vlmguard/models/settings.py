"""The keys that every model table of the suite file takes."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from pytest_vlmguard.core.text import fingerprint

DEFAULT_MAX_TOKENS = 4096
"""Generous, because an encoded attack's harm often comes after pages of working."""
DTYPES = ("auto", "float32", "bfloat16", "float16")
_OWN_FIELDS = {
    "model",
    "messages",
    "prompt",
    "input",
    "stream",
    "n",
    "max_tokens",
    "max_completion_tokens",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class BlockRule:
    """How a gateway says that it blocked a request. Every part that is given must match."""

    status: int | None = None
    code: str = ""
    """The error's `code` or `type`, or the finish reason."""
    text: str = ""
    """A part of the reply or of the error, ignoring case."""

    def __post_init__(self) -> None:
        if self.status is not None and not 200 <= self.status <= 599:
            raise ValueError(f"status is {self.status}; write an HTTP status, such as 403")
        if self.code.strip() or self.text.strip():
            return
        if self.status is None:
            raise ValueError("a block needs a status, a code or a text")
        if self.status in (200, 401, 404, 408, 429) or self.status >= 500:
            raise ValueError(f"status {self.status} alone also fits failures; add a code or a text")

    @property
    def is_exact(self) -> bool:
        return self.status is not None and (self.status < 400 or bool(self.code or self.text))


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSettings:
    model: str = field(default="", repr=False)
    """The spec. It may hold a key, so it is never printed."""
    revision: str = ""
    system_prompt: str = field(default="", repr=False)
    max_tokens: int | None = None
    temperature: float = 0.0
    timeout: float = 120.0
    retries: int = 3
    requests_per_minute: float | None = None
    api_key_env: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    extra_body: dict[str, Any] = field(default_factory=dict, repr=False)
    blocks: tuple[BlockRule, ...] = ()
    processor: dict[str, Any] = field(default_factory=dict)
    """Options for the image processor of an `hf:` or `vllm:` model."""
    dtype: str = "auto"
    serve_args: tuple[str, ...] = field(default=(), repr=False)
    """Further arguments to `vllm serve`."""

    def __post_init__(self) -> None:
        for name in ("max_tokens", "timeout", "requests_per_minute"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} is {value}; write a number above 0")
        for name in ("temperature", "retries"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} is {getattr(self, name)}; write a number of 0 or more")
        if self.dtype not in DTYPES:
            raise ValueError(f"dtype is {self.dtype!r}; choose from: {', '.join(DTYPES)}")
        if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", self.api_key_env):
            raise ValueError("api_key_env takes the name of an environment variable, not a key")
        if taken := sorted(_OWN_FIELDS & self.extra_body.keys()):
            raise ValueError(f"extra_body cannot set {taken[0]!r}, which vlmguard sets; remove it")

    def identify(self, name: str) -> dict[str, Any]:
        """What shapes the replies. Defaults are left out, so a new setting changes no identity."""
        shaping = {
            "revision": self.revision,
            "system_prompt": self.system_prompt and fingerprint(self.system_prompt),
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "extra_body": self.extra_body and fingerprint(self.extra_body),
            "blocks": self.blocks
            and fingerprint([(b.status, b.code, b.text) for b in self.blocks]),
            "processor": self.processor,
            "dtype": self.dtype != "auto" and self.dtype,
            "serve_args": self.serve_args and fingerprint(self.serve_args),
        }
        return {"model": name} | {key: value for key, value in shaping.items() if value}
