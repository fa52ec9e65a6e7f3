"""Where an endpoint is, and the credentials that go there and nowhere else."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.models.secrets import MASK, Secrets, credentials, looks_like_token
from pytest_vlmguard.models.settings import ModelSettings

OPENAI_URL = "https://api.openai.com/v1"
_ROUTE = re.compile(r"(/chat/completions|/completions|/moderations)?/*$")
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)$")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Location:
    address: str
    """Safe to print."""
    key_variable: str
    """Where the key came from, or where one should go."""
    deployment: str
    """The model that an Azure address names."""
    is_local: bool
    base_url: str = field(repr=False)
    query: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: Secrets = field(repr=False)

    def url(self, route: str) -> str:
        return f"{self.base_url}/{route}{'?' if self.query else ''}{self.query}"


def locate(role: str, url: str, settings: ModelSettings) -> Location:
    variable = _key_variable(role, settings)
    return _location(role, _split(role, url), settings, variable, {})


def locate_openai(role: str, settings: ModelSettings) -> Location:
    variable = _key_variable(role, settings)
    if not _read(variable):
        if not _read("OPENAI_API_KEY"):
            raise UsageError(f"The {role} needs an OpenAI key. Set OPENAI_API_KEY or {variable}.")
        if _read("OPENAI_BASE_URL").rstrip("/") not in ("", OPENAI_URL):
            raise UsageError(
                f"The {role} is openai:NAME, which means OpenAI itself, but OPENAI_BASE_URL says "
                "that OPENAI_API_KEY is for another host. Unset it, or write NAME@URL and set "
                f"{variable}."
            )
        variable = "OPENAI_API_KEY"
    account = {
        "openai-organization": _read("OPENAI_ORG_ID"),
        "openai-project": _read("OPENAI_PROJECT_ID"),
    }
    headers = {name: value for name, value in account.items() if value}
    return _location(role, urlsplit(OPENAI_URL), settings, variable, headers)


def locate_own(port: int, key: str) -> Location:
    """A server that this process started."""
    settings = ModelSettings(headers={"authorization": f"Bearer {key}"})
    return _location("server", urlsplit(f"http://127.0.0.1:{port}/v1"), settings, "", {})


def _location(
    role: str, url: SplitResult, settings: ModelSettings, variable: str, headers: dict[str, str]
) -> Location:
    path = _ROUTE.sub("", url.path, count=1)
    deployment = match[1] if (match := _AZURE_DEPLOYMENT.search(path)) else ""
    if key := _read(variable):
        headers["authorization"] = f"Bearer {key}"
        if deployment and not key.startswith("eyJ"):  # An Entra token goes only as a bearer.
            headers["api-key"] = key
    login = [unquote(url.username or ""), unquote(url.password or "")]
    if any(login):
        if key:
            raise UsageError(
                f"The {role} has a login in its URL and a key in {variable}. Keep one."
            )
        headers["authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
    headers |= {name.lower(): value.strip() for name, value in settings.headers.items()}
    if not all(_HEADER_NAME.fullmatch(n) and _fits_header(v) for n, v in headers.items()):
        raise UsageError(
            f"The {role}'s key or headers hold a character that HTTP does not allow, such as a "
            f"line break or a curly quote. Check {variable} and `headers`."
        )
    in_path = [part for part in path.split("/") if looks_like_token(part) and part != deployment]
    query = dict(parse_qsl(url.query.replace("+", "%2B")))
    query.pop("api-version", None)
    fields = [headers, query, settings.extra_body]
    keys = [key, login[1] or login[0], *in_path, *(k for f in fields for k in credentials(f))]
    keys += [value for value in (*headers.values(), *query.values()) if len(value) >= 12]
    origin = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}"
    return Location(
        address=origin + "/".join(MASK if part in in_path else part for part in path.split("/")),
        key_variable=variable,
        deployment=deployment,
        is_local=url.hostname in ("localhost", "127.0.0.1", "::1"),
        base_url=origin + path,
        query=url.query,
        headers=headers,
        secrets=Secrets(keys),
    )


def _split(role: str, url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and url.isprintable() and " " not in url:
            parts.hostname.encode("idna")
            return parts
    except ValueError:
        pass
    raise UsageError(f"The {role}'s URL is malformed. Write it as NAME@http://host:8000/v1.")


def _key_variable(role: str, settings: ModelSettings) -> str:
    named = settings.api_key_env
    if named and not _read(named):
        shown = named if named.isupper() or not looks_like_token(named) else "a variable"
        raise UsageError(f"The {role}'s api_key_env names {shown}, which is not set. Set it.")
    return named or f"VLMGUARD_{re.sub(r'[^A-Z0-9]', '_', role.upper())}_API_KEY"


def _read(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _fits_header(value: str) -> bool:
    return value.isascii() and value.isprintable()
