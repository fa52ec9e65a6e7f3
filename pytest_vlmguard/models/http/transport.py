"""One HTTP exchange through the OpenAI SDK. Importing this takes a third of a second."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import aiohttp
import httpx2
import msgspec
import openai

from pytest_vlmguard.core import CallError, FatalError, RejectedError, TransientError, UsageError
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.response import Event, Response, parse_json

MAX_BODY_BYTES = 32_000_000
_CONNECT_SECONDS = 10
_URL_LOG = logging.getLogger("httpx2")
_EVENT_STREAM = "text/event-stream"
_PROXY_VARIABLES = "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY"
_BROKEN = (openai.OpenAIError, httpx2.HTTPError, aiohttp.ClientError, OSError, UnicodeError)

Forward = Callable[[bytes], Awaitable[None]]
"""Takes the next piece of a stream."""


class Transport:
    """The connections to one endpoint. Raises `UsageError` for bad TLS or proxy variables."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._options: openai.RequestOptions = {
            "headers": {"authorization": openai.omit, **endpoint.headers},
            "idempotency_key": "unused",  # The SDK sends none, but would make one for each call.
        }
        self._client = _Client(
            api_key="unused",
            base_url=endpoint.base_url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=_http_client(endpoint),
        )
        _URL_LOG.addFilter(endpoint.secrets)

    async def send(
        self,
        route: str,
        body: dict[str, Any] | None,
        seconds: float,
        forward: Forward | None = None,
    ) -> Response:
        """POST the body, or GET without one. Any HTTP answer is returned, whatever its status.

        So is the start of a stream that broke off. Raises `TimeoutError` or `CallError`. With
        `forward`, a stream goes there as it comes and is not kept, and `seconds` is for each piece.
        """
        outcome = await self._exchange(route, body, seconds, forward)
        # Raised out here so that nothing is chained: the SDK's errors hold the URL and headers.
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def close(self) -> None:
        await self._client.close()
        _URL_LOG.removeFilter(self._endpoint.secrets)

    async def _exchange(
        self, route: str, body: dict[str, Any] | None, seconds: float, forward: Forward | None
    ) -> Response | Exception:
        answer: httpx2.Response | None = None
        chunks: list[bytes] = []
        failure: Exception | None = None
        try:
            async with asyncio.timeout(seconds) as deadline:
                answer = await self._open(self._endpoint.url(route), body)
                try:
                    async for chunk in answer.aiter_bytes():
                        if forward and answer.is_success and _is_labelled_stream(answer):
                            deadline.reschedule(asyncio.get_running_loop().time() + seconds)
                            hidden = self._endpoint.secrets.hide_in_reply(chunk.decode("latin-1"))
                            await forward(hidden.encode("latin-1"))
                        else:
                            chunks.append(chunk)
                finally:
                    await answer.aclose()
                    # The stream refers back to the answer, and that cycle would keep the request.
                    answer.stream = httpx2.ByteStream(b"")
        except _TooLargeError:
            limit = f"the limit is {MAX_BODY_BYTES / 1e6:g} MB. Set max_tokens."
            return RejectedError("reply too large", limit, hides_reply=True)
        except TimeoutError:
            failure = TimeoutError()
        except _BROKEN as error:
            failure = _unanswered(error, self._endpoint.address)
        if answer is None:
            return failure or TimeoutError()
        response = self._response(answer, b"".join(chunks), broke_off=failure is not None)
        return failure if failure and not response.events else response

    async def _open(self, url: str, body: dict[str, Any] | None) -> httpx2.Response:
        """The answer with its body unread, so that the start of it survives a failure."""
        try:
            if body is None:
                return await self._client.get(url, cast_to=httpx2.Response, options=self._options)
            answer = await self._client.post(
                url,
                cast_to=httpx2.Response,
                content=msgspec.json.encode(body),
                options=self._options,
                stream=True,
                stream_cls=None,
            )
        except openai.APIStatusError as error:
            return error.response
        assert isinstance(answer, httpx2.Response)
        return answer

    def _response(self, answer: httpx2.Response, content: bytes, *, broke_off: bool) -> Response:
        secrets = self._endpoint.secrets
        hide = secrets.hide_in_reply if answer.is_success else secrets.hide
        text = hide(content.decode("utf-8-sig", errors="replace"))
        is_labelled = _is_labelled_stream(answer)
        is_json = text[:1] in ("{", "[")
        is_stream = (is_labelled and not is_json) or text.startswith(("data:", "event:"))
        events = _events(text, answer.request) if answer.is_success and is_stream else None
        return Response(answer.status_code, answer.headers, text, events, broke_off=broke_off)


class _Client(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """The SDK's own would carry OPENAI_* variables to every host."""
        return {
            "Accept": f"application/json, {_EVENT_STREAM}",
            "Accept-Encoding": "identity",  # So that the size limit counts what is held.
            "Content-Type": "application/json",
            "User-Agent": "pytest-vlmguard",
        }


def tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    """The authorities to trust: those that SSL_CERT_FILE or SSL_CERT_DIR name, or the usual."""
    if endpoint.is_local and endpoint.base_url.startswith("http:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # It is never used, so it loads none.
    try:
        return httpx2.create_ssl_context()
    except OSError:
        named = printable(os.environ.get("SSL_CERT_FILE", ""))
        raise UsageError(
            f"SSL_CERT_FILE names {named}, which is missing or holds no certificate. Name a PEM "
            "file, or unset it."
        ) from None


def _http_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    try:
        return openai.DefaultAioHttpClient(
            follow_redirects=False,
            verify=tls_context(endpoint),
            trust_env=not endpoint.is_local,  # A proxy has no business with loopback traffic.
            event_hooks={"response": [_limit_size]},
        )
    except (ValueError, httpx2.InvalidURL):  # Its message may hold the proxy's password.
        raise UsageError(f"A proxy's address is malformed. Check {_PROXY_VARIABLES}.") from None


def _is_labelled_stream(answer: httpx2.Response) -> bool:
    return str(answer.headers.get("content-type", "")).startswith(_EVENT_STREAM)


def _events(text: str, request: httpx2.Request) -> list[Event]:
    # llama.cpp has sent its errors in a field of their own, which a parser of events skips.
    text = text.replace("\nerror: ", "\nevent: error\ndata: ")
    # The blank line ends a last event that lacks its own.
    headers = {"content-type": _EVENT_STREAM}
    stream = httpx2.Response(200, headers=headers, content=f"{text}\n\n".encode(), request=request)
    source = httpx2.EventSource(stream, max_event_size=None)
    return [Event(event.event, event.data, parse_json(event.data)) for event in source]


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
    advice = f"so nothing reached {address}. Check {_PROXY_VARIABLES}."
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        detail = f"nothing answers at the proxy {error.host}:{error.port}, {advice}"
        return TransientError("proxy failure", detail, silent=True)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        detail = f"the proxy answered HTTP {error.status}, {advice}"
        if error.status < 500:
            return FatalError("proxy failure", detail)
        return TransientError("proxy failure", detail, silent=True)
    if isinstance(error, aiohttp.ClientSSLError):
        advice = "Check http against https, or name your authority's file in SSL_CERT_FILE."
        return FatalError("TLS failure", f"no secure connection to {address}. {advice}")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        detail = f"nothing answers at {address}. Check the address, and that the server is up."
        return TransientError("connection failed", detail, silent=True)
    silent = isinstance(error, aiohttp.ClientConnectionError)
    detail = f"{address} broke off its answer."
    return TransientError("connection lost", detail, hides_reply=True, silent=silent)
