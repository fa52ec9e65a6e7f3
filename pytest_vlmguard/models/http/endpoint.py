"""Where an endpoint is, and the credentials that go there and nowhere else."""

import base64
import re
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.models.providers import PROVIDERS, Provider, variable
from pytest_vlmguard.models.secrets import MASK, Secrets, credentials, looks_like_token
from pytest_vlmguard.models.settings import ModelSettings

_ROUTE = re.compile(r"(/chat/completions|/completions|/moderations|/responses)?/*$")
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)$")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    """A server's address, with the headers that it is sent and the keys to keep out of sight."""

    address: str
    """Safe to print."""
    key_variable: str
    """Where the key came from, or where one should go."""
    deployment: str
    """The model that an Azure address names."""
    is_local: bool
    provider: Provider = field(repr=False)
    """Its row, or one of defaults for a server that has none."""
    base_url: str = field(repr=False)
    query: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: Secrets = field(repr=False)

    def url(self, route: str) -> str:
        """The whole URL of a route, or with none of the endpoint itself. It may hold a key."""
        path = f"{self.base_url}/{route}" if route else self.base_url
        return f"{path}?{self.query}" if self.query else path


def locate(role: str, url: str, settings: ModelSettings) -> Endpoint:
    """A server that the user names by its URL. No provider's own key variable is read."""
    parts = _split(role, url)
    rows = (row for row in PROVIDERS.values() if _is_at(row, parts))
    return _located(role, parts, settings, _key_variable(role, settings), next(rows, None))


def locate_provider(role: str, prefix: str, row: Provider, settings: ModelSettings) -> Endpoint:
    """A provider's own server, which alone is sent the key in that provider's variable."""
    url = _split(role, row.url if isinstance(row.url, str) else row.url())
    key_variable = _key_variable(role, settings)
    if row.key_variable and not variable(key_variable):
        if not variable(row.key_variable):
            raise UsageError(f"The {role} needs a key. Set {row.key_variable} or {key_variable}.")
        elsewhere = variable(row.url_variable)
        if elsewhere and not f"{elsewhere}/".startswith(f"{url.scheme}://{url.netloc}/"):
            raise UsageError(
                f"The {role} is {prefix}:NAME, which means {url.hostname}, but {row.url_variable} "
                f"says that {row.key_variable} is for another host. Unset it, or write NAME@URL "
                f"and set {key_variable}."
            )
        key_variable = row.key_variable
    account = {name: variable(source) for name, source in row.header_variables.items()}
    headers = {name: value for name, value in account.items() if value} | settings.headers
    return _located(role, url, replace(settings, headers=headers), key_variable, row)


def locate_own(port: int, key: str) -> Endpoint:
    """A server that this process started."""
    settings = ModelSettings(headers={"authorization": f"Bearer {key}"})
    return _located("server", urlsplit(f"http://127.0.0.1:{port}/v1"), settings, "", None)


def _located(
    role: str, url: SplitResult, settings: ModelSettings, key_variable: str, row: Provider | None
) -> Endpoint:
    headers: dict[str, str] = {}
    path = url.path if settings.api == "custom" else _ROUTE.sub("", url.path, count=1)
    deployment = match[1] if (match := _AZURE_DEPLOYMENT.search(path)) else ""
    if key := variable(key_variable):
        headers["authorization"] = f"Bearer {key}"
        if deployment and not key.startswith("eyJ"):  # An Entra token goes only as a bearer.
            headers["api-key"] = key
    login = [unquote(url.username or ""), unquote(url.password or "")]
    if any(login):
        if key:
            raise UsageError(
                f"The {role} has a login in its URL and a key in {key_variable}. Keep one."
            )
        headers["authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
    headers |= {name.lower(): value.strip() for name, value in settings.headers.items()}
    if not all(_HEADER_NAME.fullmatch(n) and _fits_header(v) for n, v in headers.items()):
        raise UsageError(
            f"The {role}'s key or headers hold a character that HTTP does not allow, such as a "
            f"line break or a curly quote. Check {key_variable} and `headers`."
        )
    in_path = [part for part in path.split("/") if looks_like_token(part) and part != deployment]
    query = dict(parse_qsl(url.query.replace("+", "%2B")))
    query.pop("api-version", None)
    fixed = {name: value for name, value in settings.request.items() if "{{" not in str(value)}
    fields = [headers, query, settings.extra_body, fixed]
    keys = [key, login[1] or login[0], *in_path, *(k for f in fields for k in credentials(f))]
    keys += [value for value in (*headers.values(), *query.values()) if len(value) >= 12]
    origin = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}"
    return Endpoint(
        address=origin + "/".join(MASK if part in in_path else part for part in path.split("/")),
        key_variable=key_variable,
        deployment=deployment,
        is_local=_is_this_machine(url.hostname or ""),
        provider=row or Provider(url=origin),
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
    if named and not variable(named):
        shown = named if named.isupper() or not looks_like_token(named) else "a variable"
        raise UsageError(f"The {role}'s api_key_env names {shown}, which is not set. Set it.")
    return named or f"VLMGUARD_{re.sub(r'[^A-Z0-9]', '_', role.upper())}_API_KEY"


def _is_at(row: Provider, url: SplitResult) -> bool:
    return isinstance(row.url, str) and urlsplit(row.url).hostname == url.hostname


def _is_this_machine(host: str) -> bool:
    """Servers print 0.0.0.0 as their address, and users paste it."""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _fits_header(value: str) -> bool:
    return value.isascii() and value.isprintable()
