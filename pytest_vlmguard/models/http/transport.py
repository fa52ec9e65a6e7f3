"""One HTTP exchange through the OpenAI SDK. Importing this takes a third of a second."""

import logging
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import httpx2
import msgspec
import openai

from pytest_vlmguard.core import CallError, FatalError, RejectedError, TransientError
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.response import Response

MAX_BODY_BYTES = 32_000_000
_CONNECT_SECONDS = 10
_URL_LOG = logging.getLogger("httpx2")


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._options: openai.RequestOptions = {
            "headers": {"authorization": openai.omit, **endpoint.headers}
        }
        self._client = _Client(
            api_key="unused",
            base_url=endpoint.base_url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAioHttpClient(
                follow_redirects=False,
                trust_env=not endpoint.is_local,  # A proxy has no business with loopback traffic.
                event_hooks={"response": [_limit_size]},
            ),
        )
        _URL_LOG.addFilter(endpoint.secrets)

    async def send(self, route: str, body: dict[str, Any] | None = None) -> Response:
        """POST the body, or GET without one. Any HTTP answer is returned, whatever its status."""
        outcome = await self._exchange(route, body)
        # Raised out here so that nothing is chained: the SDK's errors hold the URL and headers.
        if isinstance(outcome, CallError):
            raise outcome
        return outcome

    async def close(self) -> None:
        await self._client.close()
        _URL_LOG.removeFilter(self._endpoint.secrets)

    async def _exchange(self, route: str, body: dict[str, Any] | None) -> Response | CallError:
        url, secrets = self._endpoint.url(route), self._endpoint.secrets
        try:
            if body is None:
                answer = await self._client.get(url, cast_to=httpx2.Response, options=self._options)
            else:
                content = msgspec.json.encode(body)
                answer = await self._client.post(
                    url, cast_to=httpx2.Response, content=content, options=self._options
                )
        except openai.APIStatusError as error:
            answer = error.response
        except _TooLargeError:
            limit = f"the limit is {MAX_BODY_BYTES / 1e6:g} MB. Set max_tokens."
            return RejectedError("reply too large", limit, hides_reply=True)
        except (
            openai.OpenAIError,
            httpx2.HTTPError,
            aiohttp.ClientError,
            OSError,
            UnicodeError,
        ) as error:
            return _unanswered(error, self._endpoint.address)
        hide = secrets.hide_in_reply if answer.is_success else secrets.hide
        text = hide(answer.content.decode("utf-8-sig", errors="replace"))
        return Response(answer.status_code, answer.headers, text)


class _Client(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """The SDK's own would carry OPENAI_* variables to every host."""
        return {
            "Accept": "application/json",
            "Accept-Encoding": "identity",  # So that the size limit counts what is held.
            "Content-Type": "application/json",
            "User-Agent": "pytest-vlmguard",
        }


class _TooLargeError(Exception):
    pass


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_BODY_BYTES:
                raise _TooLargeError
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_size(answer: httpx2.Response) -> None:
    assert isinstance(answer.stream, httpx2.AsyncByteStream)
    answer.stream = _LimitedStream(answer.stream)


def _unanswered(error: BaseException | None, address: str) -> CallError:
    """The SDK reports a dropped connection as a timeout, so ask aiohttp's error beneath it."""
    while error and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    if isinstance(error, aiohttp.ClientSSLError):
        advice = "Check http against https, or name your authority's file in SSL_CERT_FILE."
        return FatalError("TLS failure", f"no secure connection to {address}. {advice}")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        detail = f"nothing answers at {address}. Check the address, and that the server is up."
        return TransientError("connection failed", detail, silent=True)
    silent = isinstance(error, aiohttp.ClientConnectionError)
    detail = f"{address} broke off its answer."
    return TransientError("connection lost", detail, hides_reply=True, silent=silent)
