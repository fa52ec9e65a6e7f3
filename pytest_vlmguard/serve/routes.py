"""The server's routes, and who may use them."""

import asyncio
import hmac
import logging
import time
from dataclasses import dataclass
from typing import BinaryIO
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pytest_vlmguard.core import CallError, ErrorKind, RejectedError, Screening
from pytest_vlmguard.core.extensions import where_raised
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.serve.answers import EVENT_STREAM, Answer, HttpError, block, json_answer
from pytest_vlmguard.serve.chat_request import ChatRequest, RequestReader
from pytest_vlmguard.serve.defended_chat import DefendedChat
from pytest_vlmguard.serve.metrics import Metrics
from pytest_vlmguard.serve.settings import ServerSettings, is_loopback

_UPLOAD_SECONDS = 120
_OPEN_PATHS = ("/health",)
_log = logging.getLogger("pytest_vlmguard.serve")


@dataclass(frozen=True, slots=True, kw_only=True)
class Routes:
    """The handlers of one server, whose target is called `model`."""

    model: str
    settings: ServerSettings
    read: RequestReader
    chat: DefendedChat
    metrics: Metrics
    block_log: BinaryIO | None

    def application(self) -> web.Application:
        limit = self.settings.max_megabytes * 1_000_000
        app = web.Application(client_max_size=limit, middlewares=[self._admit])
        app.router.add_post("/v1/chat/completions", self._chat_completions)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/v1/models/{name:.+}", self._model)
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._metrics)
        return app

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in _OPEN_PATHS:
                self._require_access(request)
            return await handler(request)
        except HttpError as error:
            return _response(error.answer)
        except web.HTTPClientError as error:
            message = f"{error.reason}. This server has /v1/chat/completions and /v1/models."
            return _response(HttpError(error.status, "unknown_url", message).answer)

    def _require_access(self, request: web.Request) -> None:
        if key := self.settings.key:
            scheme, _, sent = request.headers.get("Authorization", "").partition(" ")
            is_right = hmac.compare_digest(sent.strip().encode(errors="replace"), key.encode())
            if not (is_right and scheme.lower() == "bearer"):
                raise HttpError(401, "invalid_api_key", "Send this server's key as a bearer token.")
        elif not _is_local_page(request.headers.get("Origin", "http://localhost")):
            # Any web page can make its visitor's browser post to loopback.
            raise HttpError(403, "foreign_origin", "A server with no key serves no web page.")

    async def _health(self, request: web.Request) -> web.Response:
        return _response(json_answer({"status": "ok"}))

    async def _metrics(self, request: web.Request) -> web.Response:
        return _response(self.metrics.page())

    async def _models(self, request: web.Request) -> web.Response:
        return _response(json_answer({"object": "list", "data": [self._model_entry]}))

    async def _model(self, request: web.Request) -> web.Response:
        """Whatever the name, as in a chat request."""
        return _response(json_answer(self._model_entry))

    @property
    def _model_entry(self) -> dict[str, object]:
        return {"id": self.model, "object": "model", "created": 0, "owned_by": "vlmguard"}

    async def _chat_completions(self, request: web.Request) -> web.StreamResponse:
        metrics, outcome = self.metrics, "cancelled"
        stream = _Stream(request)
        try:
            with metrics.in_flight.track_inprogress(), metrics.request_seconds.time():
                outcome, answer = await self._answer(request, stream)
            return stream.response or _response(answer)
        except Exception as error:
            if stream.is_abandoned:
                return stream.broken_off()
            problem = self._as_http_error(error)
            outcome = "rejected" if problem.status < 500 else "error"
            return stream.broken_off() if stream.response else _response(problem.answer)
        finally:
            metrics.requests.labels(outcome).inc()

    async def _answer(self, request: web.Request, stream: "_Stream") -> tuple[str, Answer]:
        chat = await self.read(await self._body(request))
        found = await self.chat(chat, stream.write)
        if isinstance(found, Screening):
            self._note_block(chat, found)
            return "blocked", block(chat.body)
        if found.status < 400:
            return "passed", found
        self.metrics.failures.labels("target").inc()
        return "error", found

    async def _body(self, request: web.Request) -> bytes:
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                return await request.read()
        except web.HTTPRequestEntityTooLarge:
            message = f"The request is over the limit of {self.settings.max_megabytes} MB."
            raise HttpError(413, "request_too_large", message) from None
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            raise HttpError(400, "invalid_request", "The request did not arrive whole.") from None

    def _note_block(self, chat: ChatRequest, screening: Screening) -> None:
        view = screening.checks[-1].view if screening.checks else ""
        self.metrics.blocks.labels(screening.blocked_by, view).inc()
        if self.block_log:
            line = {"time": time.time(), "request": chat.body, "screening": screening}
            self.block_log.write(msgspec.json.encode(line) + b"\n")

    def _as_http_error(self, error: Exception) -> HttpError:
        """The operator is told the detail, and the client only the cause."""
        if isinstance(error, HttpError):
            return error
        if not isinstance(error, CallError):
            _log.error("A request failed: %s, %s", type(error).__name__, where_raised(error))
            return HttpError(500, "internal_error", "The server failed. Its log says where.")
        role = error.role or "target"
        self.metrics.failures.labels(role).inc()
        _log.warning("The %s call failed: %s", role, printable(str(error)))
        message = f"The {role} call failed ({error.cause})."
        if role != "target":
            # A client that knows this code shortens its history, or every later turn would fail.
            code = (
                "context_length_exceeded" if error.kind is ErrorKind.TOO_LONG else "defense_failed"
            )
            return HttpError(502, code, message)
        if error.kind is ErrorKind.RATE_LIMITED:
            return HttpError(429, "rate_limit_exceeded", message)
        if error.kind is ErrorKind.TOO_LONG:
            return HttpError(400, "context_length_exceeded", message)
        is_requests_fault = isinstance(error, RejectedError) and not error.hides_reply
        return HttpError(400 if is_requests_fault else 502, "target_failed", message)


class _Stream:
    """A streamed answer, which begins with its first piece."""

    def __init__(self, request: web.Request) -> None:
        self.response: web.StreamResponse | None = None
        self._request = request

    @property
    def is_abandoned(self) -> bool:
        transport = self._request.transport
        return transport is None or transport.is_closing()

    async def write(self, piece: bytes) -> None:
        if self.response is None:
            headers = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-cache"}
            self.response = web.StreamResponse(headers=headers | {"X-Accel-Buffering": "no"})
            await self.response.prepare(self._request)
        await self.response.write(piece)

    def broken_off(self) -> web.StreamResponse:
        """Drop the connection, so that the client cannot take half a reply for a whole one."""
        if transport := self._request.transport:
            transport.close()
        return self.response or web.Response(status=500)


def _response(answer: Answer) -> web.Response:
    return web.Response(status=answer.status, body=answer.body, headers=answer.headers)


def _is_local_page(origin: str) -> bool:
    try:
        return is_loopback(urlsplit(origin).hostname or "")
    except ValueError:
        return False
