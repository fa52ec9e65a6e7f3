"""The images of a request, and the fetching of those that are links to a listed host."""

from collections.abc import Iterator, Sequence
from typing import Any

import aiohttp
import pybase64
from yarl import URL

from pytest_vlmguard.core.images import MAX_BYTES
from pytest_vlmguard.serve.answers import bad_request
from pytest_vlmguard.serve.history import Messages

_FETCH_SECONDS = 15


def image_parts(messages: Messages) -> Iterator[dict[str, Any]]:
    for message in messages:
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            if isinstance(part, dict) and part.get("type") == "image_url":
                yield part


def url_of(part: dict[str, Any]) -> str:
    match part:
        case {"image_url": {"url": str(url)} | str(url)}:
            return url
    raise bad_request('An image part needs {"image_url": {"url": ...}}.')


def set_url(part: dict[str, Any], url: str) -> None:
    image = part["image_url"]
    part["image_url"] = image | {"url": url} if isinstance(image, dict) else url


async def fetch_image(link: str, hosts: Sequence[str]) -> str:
    """The image behind a link, as a data URL.

    The target gets these bytes and never the link, whose host could show it another picture.
    """
    url = _listed(link, hosts)
    data = bytearray()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_FETCH_SECONDS)) as session,
            session.get(url, allow_redirects=False) as response,  # One could lead anywhere.
        ):
            if response.status != 200:
                raise bad_request(f"A link to an image gave HTTP {response.status}.")
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > MAX_BYTES:
                    raise bad_request(f"A linked image is over {MAX_BYTES / 1e6:g} MB.")
    except (aiohttp.ClientError, TimeoutError):
        raise bad_request("A link to an image could not be fetched.") from None
    return f"data:;base64,{pybase64.b64encode_as_string(data)}"


def _listed(link: str, hosts: Sequence[str]) -> URL:
    try:
        url = URL(link)
        names = {url.host_port_subcomponent, f"{url.host_subcomponent}:{url.port}"}
        if url.scheme in ("http", "https") and any(host.lower() in names for host in hosts):
            return url
    except ValueError:
        pass
    raise bad_request("This link to an image cannot be screened. Send a base64 data URL.")
