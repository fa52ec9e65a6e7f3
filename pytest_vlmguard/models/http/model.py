"""A model behind an OpenAI-compatible endpoint."""

import asyncio
import importlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pytest_vlmguard.core import CallError, Conversation, Options, Reply, UsageError
from pytest_vlmguard.core.openai_messages import openai_content, to_openai
from pytest_vlmguard.core.text import printable, well_formed
from pytest_vlmguard.models.base import TOP_LOGPROBS, Backend
from pytest_vlmguard.models.http.blocks import HOW_TO_DESCRIBE, block_in_problem
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.failures import failure
from pytest_vlmguard.models.http.parse_response import read_completion, read_moderation
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Response, dig
from pytest_vlmguard.models.settings import ModelSettings

if TYPE_CHECKING:
    from pytest_vlmguard.models.http.transport import Transport

_PATHS = {"chat": "chat/completions", "completions": "completions", "moderations": "moderations"}
_LOOKUP_SECONDS = 15


class HttpModel(Backend):
    if_empty = f"the reply has no text and no sign of a block. {HOW_TO_DESCRIBE}"

    def __init__(self, role: str, settings: ModelSettings, name: str, endpoint: Endpoint) -> None:
        super().__init__(role, settings, name=name or endpoint.deployment, address=endpoint.address)
        self._endpoint = endpoint
        self._transport: Transport | None = None
        self._fields = RequestFields(cap_field=endpoint.provider.cap_field)

    async def _start(self) -> None:
        module = await asyncio.to_thread(importlib.import_module, f"{__package__}.transport")
        self._transport = module.Transport(self._endpoint)
        self.name = self.name or await self._only_model()

    async def _stop(self) -> None:
        if transport := self._transport:
            self._transport = None
            await transport.close()

    async def is_listed(self) -> bool:
        """Whether the server is up, and names this model."""
        await self.start()
        with suppress(CallError):
            return self.name in await self._listed_models()
        return False

    async def deliver(self, conversation: Conversation, options: Options) -> Reply:
        read = read_moderation if options.route == "moderations" else read_completion
        return read(
            await self._negotiate(conversation, options), self.settings.blocks, self._endpoint
        )

    async def _negotiate(self, conversation: Conversation, options: Options) -> Response:
        """Send once, and again only without a field that the endpoint has just refused."""
        body = self._body(conversation, options)
        fields = known = self._fields
        fixed_cap = self.settings.max_tokens is not None
        sent = fields.translate(body, fixed_cap=fixed_cap)
        while True:
            response = await self._send(
                _PATHS[options.route], sent | self.settings.extra_body, self.settings.timeout
            )
            if not response.problem:
                # Kept only once it works: an over-long prompt draws the same complaint as a cap.
                if fields is not known:
                    self._fields = fields
                return response
            fields = fields.corrected(sent, response)
            refused, sent = sent, fields.translate(body, fixed_cap=fixed_cap)
            if sent == refused or block_in_problem(response.status, response.problem):
                return response

    def _body(self, conversation: Conversation, options: Options) -> dict[str, Any]:
        if options.route == "moderations":
            return {"model": self.name, "input": openai_content(conversation[-1])}
        body: dict[str, Any] = {
            "model": self.name,
            "max_tokens": self._max_tokens(options),
            "temperature": self.settings.temperature,
        }
        if options.route == "completions":
            scores = {"logprobs": TOP_LOGPROBS} if options.logprobs else {}
            return body | scores | {"prompt": well_formed(conversation[-1].text)}
        scores = {"logprobs": True, "top_logprobs": TOP_LOGPROBS} if options.logprobs else {}
        return body | scores | {"messages": to_openai(self._with_system(conversation, options))}

    async def _send(self, path: str, body: dict[str, Any] | None, seconds: float) -> Response:
        assert self._transport
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._transport.send(path, body)
        raise self._timed_out(seconds)

    async def _listed_models(self) -> list[str]:
        response = await self._send("models", None, min(self.settings.timeout, _LOOKUP_SECONDS))
        if response.problem:
            raise failure(response, response.problem, self._endpoint)
        listed = dig(response.body, "data")
        names = [dig(entry, "id") for entry in listed] if isinstance(listed, list) else []
        return [well_formed(name) for name in names if isinstance(name, str) and name]

    async def _only_model(self) -> str:
        try:
            names = await self._listed_models()
        except CallError as error:
            raise UsageError(f"Cannot look up the {self.role}'s model: {error}") from None
        if len(names) == 1:
            return names[0]
        shown = printable(", ".join(names[:8])) + (", ..." if len(names) > 8 else "")
        found = f"several models ({shown})" if names else "no model"
        raise UsageError(
            f"{self.address} lists {found}. Name the {self.role} as NAME@{self.address}."
        )
