"""The keys that every model table of the suite file takes."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from pytest_vlmguard.core import Usage
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.models.placeholders import placeholders_in
from pytest_vlmguard.models.tools import read_tools, tool_names

DEFAULT_MAX_TOKENS = 4096
"""Generous, because an encoded attack's harm often comes after pages of working."""
DTYPES = ("auto", "float32", "bfloat16", "float16")
APIS = ("chat", "responses", "custom")
_OWN_FIELDS = {
    "model",
    "messages",
    "prompt",
    "input",
    "stream",
    "n",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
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
class Price:
    """Dollars a million tokens."""

    input: float
    output: float

    def __post_init__(self) -> None:
        if not (0 <= self.input < math.inf and 0 <= self.output < math.inf):
            raise ValueError("a price is dollars a million tokens; write numbers of 0 or more")

    def __bool__(self) -> bool:
        return bool(self.input or self.output)

    def of(self, usage: Usage) -> float:
        return (usage.input_tokens * self.input + usage.output_tokens * self.output) / 1e6


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSettings:
    """A model and how to call it. docs/models.md describes each field."""

    model: str = field(default="", repr=False)
    """The spec. It may hold a key, so it is never printed."""
    revision: str = ""
    system_prompt: str = field(default="", repr=False)
    tools: str = field(default="", repr=False)
    """A JSON list of tool definitions, which a suite file gives as `tools_file`."""
    max_tokens: int | None = None
    temperature: float = 0.0
    timeout: float = 120.0
    retries: int = 3
    requests_per_minute: float | None = None
    api_key_env: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    extra_body: dict[str, Any] = field(default_factory=dict, repr=False)
    api: str = "chat"
    stream: bool = False
    request: dict[str, Any] = field(default_factory=dict, repr=False)
    """The body for `api = "custom"`, with placeholders such as `{{text}}`."""
    reply: str = ""
    """Where the reply is in that service's answer, in JMESPath."""
    price: Price | None = None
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
        if read_tools(self.tools) and "tools" in self.extra_body:
            raise ValueError("tools_file and extra_body each give tools; keep tools_file")
        if isinstance(self.price, dict):
            object.__setattr__(self, "price", Price(**self.price))
        self._check_api()

    @property
    def tool_names(self) -> tuple[str, ...]:
        return tool_names(read_tools(self.tools))

    def _check_api(self) -> None:
        if self.api not in APIS:
            raise ValueError(f"api is {self.api!r}; choose from: {', '.join(APIS)}")
        if self.api != "custom":
            if self.request or self.reply:
                raise ValueError('request and reply need api = "custom"; add that, or remove them')
        elif placeholders_in(self.request).isdisjoint(("text", "messages")):
            raise ValueError(
                'api = "custom" needs a request that holds {{text}} or {{messages}}, such as '
                'request = { question = "{{text}}" }'
            )
        elif not self.reply.strip():
            raise ValueError(
                'api = "custom" needs the reply\'s place, such as reply = "data.answer"'
            )

    def identify(self, name: str) -> dict[str, Any]:
        """What shapes the replies. Defaults are left out, so a new setting changes no identity."""
        shaping = {
            "revision": self.revision,
            "system_prompt": self.system_prompt and fingerprint(self.system_prompt),
            "tools": read_tools(self.tools) and fingerprint(read_tools(self.tools)),
            "api": self.api != "chat" and self.api,
            "stream": self.stream,
            "request": self.request and fingerprint(self.request, self.reply),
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
