"""The two ways to have the target answer: relay the request, or call the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol
from uuid import uuid4

import msgspec

from pytest_vlmguard.core import CallError, Options, Reply
from pytest_vlmguard.models import Model
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.transport import Forward, Transport
from pytest_vlmguard.serve.answers import Answer, bad_request, completion
from pytest_vlmguard.serve.chat_request import ChatRequest
from pytest_vlmguard.serve.reply_text import reply_in

_PASSED_HEADERS = ("Content-Type", "Retry-After", "Retry-After-Ms", "X-Request-Id")


@dataclass(frozen=True, slots=True)
class Held:
    """The target's answer, which the client has not been sent yet."""

    answer: Answer
    read: Callable[[], Reply]
    """What a defence must check of it."""
    is_error: bool = False
    """It reports a failure, in its status or in its body."""


class Upstream(Protocol):
    """The suite's target, as the server reaches it."""

    async def answer(self, request: ChatRequest, forward: Forward | None) -> Held:
        """With `forward`, a stream may go there as it comes. Raises `CallError` or `HttpError`."""

    async def close(self) -> None: ...


class Relay:
    """A target that speaks the chat protocol itself, so that nothing is lost either way."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._transport = Transport(endpoint)
        self._timeout = timeout

    async def answer(self, request: ChatRequest, forward: Forward | None) -> Held:
        try:
            response = await self._transport.send(
                "chat/completions", request.body, self._timeout, forward
            )
        except TimeoutError:
            raise CallError("timeout", f"after {self._timeout:g} s", role="target") from None
        if response.broke_off:
            raise CallError("connection lost", "its stream broke off", role="target")
        # The client would take these for faults of its own key or address.
        if response.status == 401 or 300 <= response.status < 400:
            raise CallError(f"HTTP {response.status}", "check its key and address", role="target")
        headers = {
            name: response.headers[name] for name in _PASSED_HEADERS if name in response.headers
        }
        answer = Answer(response.text.encode(), headers, response.status)
        return Held(answer, lambda: reply_in(response), is_error=response.problem is not None)

    async def close(self) -> None:
        await self._transport.close()


class _Sampling(msgspec.Struct):
    """The fields of a request that every kind of model can be given."""

    temperature: float | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    tools: list[dict[str, Any]] | None = None
    n: int | None = None


class ModelCall:
    """Any other target: a local model, a function, or a service with a protocol of its own."""

    def __init__(self, model: Model) -> None:
        self._model = model

    async def answer(self, request: ChatRequest, forward: Forward | None) -> Held:
        try:
            asked = msgspec.convert(request.body, _Sampling)
        except msgspec.ValidationError as error:
            raise bad_request(f"{error}.") from None
        if asked.n not in (None, 1):
            raise bad_request("This target gives one choice. Leave out `n`.")
        options = Options(
            bare=True,  # The request has the suite's system prompt and tools by now.
            max_tokens=asked.max_completion_tokens or asked.max_tokens,
            temperature=asked.temperature,
            tools=asked.tools,
            session=uuid4().hex,
        )
        reply = await self._model(request.conversation, options)
        return Held(completion(reply, request.body), lambda: reply)

    async def close(self) -> None:
        pass
