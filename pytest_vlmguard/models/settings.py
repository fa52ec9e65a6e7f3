"""The keys that every model table of the suite file takes."""

from dataclasses import dataclass, field
from typing import Any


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
    api_key_env: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    extra_body: dict[str, Any] = field(default_factory=dict, repr=False)
