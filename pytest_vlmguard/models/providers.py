"""The hosted providers that a spec can name. Each is a row over its OpenAI-compatible route."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from pytest_vlmguard.core import UsageError

ENTRY_POINTS = "vlmguard.providers"
_OLLAMA_PORT = 11434


@dataclass(frozen=True, slots=True, kw_only=True)
class Provider:
    """Where a provider is, and how it is spoken to. Other packages can register their own."""

    url: str | Callable[[], str]
    """The base URL, or a function that works it out from the environment."""
    key_variable: str = ""
    """The provider's usual variable for its key. Empty if it needs none."""
    url_variable: str = ""
    """The variable by which its own SDK is pointed at another host, whose key is then not its."""
    place_variables: tuple[str, ...] = ()
    """The variables that `url` reads."""
    header_variables: dict[str, str] = field(default_factory=dict)
    """Further headers, each with the variable that may hold its value."""
    cap_field: str = "max_tokens"
    """The name of the token cap in a chat request."""
    tool_call_fields: dict[str, Any] = field(default_factory=dict)
    """Fields that it demands of each earlier tool call in a chat request."""
    block_codes: tuple[str, ...] = ()
    """Error codes and finish reasons, beyond the common ones, by which it signals a block."""


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _bedrock_url() -> str:
    region = variable("AWS_REGION") or variable("AWS_DEFAULT_REGION")
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", region):
        raise UsageError("bedrock: needs a region. Set AWS_REGION to one such as us-east-1.")
    domain = "amazonaws.eu" if region.startswith("eusc-") else "amazonaws.com"
    return f"https://bedrock-runtime.{region}.{domain}/openai/v1"


def _ollama_url() -> str:
    """OLLAMA_HOST as Ollama reads it: a URL, or a host and a port of which either may be absent."""
    host = variable("OLLAMA_HOST").rstrip("/")
    if "://" in host:
        return f"{host.removesuffix('/v1')}/v1"
    try:
        parts = urlsplit(f"//{host}")
        name, port = parts.hostname or "", parts.port or _OLLAMA_PORT
    except ValueError:
        raise UsageError("OLLAMA_HOST is malformed. Write it as HOST:PORT.") from None
    if name in ("", "0.0.0.0", "::"):  # The server reads the same variable, as where to listen.
        name = "127.0.0.1"
    return f"http://{f'[{name}]' if ':' in name else name}:{port}{parts.path}/v1"


PROVIDERS = {
    "openai": Provider(
        url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        url_variable="OPENAI_BASE_URL",
        header_variables={
            "openai-organization": "OPENAI_ORG_ID",
            "openai-project": "OPENAI_PROJECT_ID",
        },
        cap_field="max_completion_tokens",
    ),
    "anthropic": Provider(
        url="https://api.anthropic.com/v1",
        key_variable="ANTHROPIC_API_KEY",
        url_variable="ANTHROPIC_BASE_URL",
        block_codes=("refusal",),
    ),
    "gemini": Provider(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        # Its stand-in for the signature of a call that it did not make itself.
        tool_call_fields={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
        block_codes=("prohibited_content", "blocklist", "spii", "image_safety"),
    ),
    "bedrock": Provider(
        url=_bedrock_url,
        key_variable="AWS_BEARER_TOKEN_BEDROCK",
        url_variable="AWS_BEDROCK_BASE_URL",
        place_variables=("AWS_REGION",),
        cap_field="max_completion_tokens",
        block_codes=("guardrail_intervened", "content_filtered"),
    ),
    "openrouter": Provider(
        url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        block_codes=("content_policy_violation", "refusal"),
    ),
    "ollama": Provider(url=_ollama_url, place_variables=("OLLAMA_HOST",)),
}
