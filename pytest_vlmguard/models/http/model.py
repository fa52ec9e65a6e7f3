"""A model behind an HTTP endpoint, whichever protocol that speaks."""

import asyncio
import importlib
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pytest_vlmguard.core import CallError, Reply, UsageError
from pytest_vlmguard.core.text import printable, well_formed
from pytest_vlmguard.models.base import Backend, Call
from pytest_vlmguard.models.http.advice import if_not_found
from pytest_vlmguard.models.http.api import Api
from pytest_vlmguard.models.http.blocks import HOW_TO_DESCRIBE, block_in_problem
from pytest_vlmguard.models.http.chat import ChatApi
from pytest_vlmguard.models.http.custom import CustomApi
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.failures import failure
from pytest_vlmguard.models.http.parse_response import Reader
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Response, dig, listed
from pytest_vlmguard.models.http.responses import ResponsesApi
from pytest_vlmguard.models.replies import with_what_came
from pytest_vlmguard.models.settings import ModelSettings

if TYPE_CHECKING:
    from pytest_vlmguard.models.http.transport import Transport

_LOOKUP_SECONDS = 15
_UNNAMED_SERVICE = "service"


class HttpModel(Backend):
    """A model at a URL or at a provider."""

    if_empty = f"the reply has no text and no sign of a block. {HOW_TO_DESCRIBE}"

    def __init__(self, role: str, settings: ModelSettings, name: str, endpoint: Endpoint) -> None:
        name = name or endpoint.deployment or (_UNNAMED_SERVICE if settings.api == "custom" else "")
        super().__init__(role, settings, name=name, address=endpoint.address)
        self._endpoint = endpoint
        self._transport: Transport | None = None
        self._reader = Reader(endpoint, settings)
        self._fields = RequestFields(
            is_cap_fixed=settings.max_tokens is not None, cap_field=endpoint.provider.cap_field
        )
        self._chat = ChatApi(endpoint.provider, stream=settings.stream)
        self._api: Api = self._chat
        if settings.api == "responses":
            self._api = ResponsesApi(stream=settings.stream)
        elif settings.api == "custom":
            self._api = CustomApi(role, settings)

    @property
    def chat_endpoint(self) -> Endpoint | None:
        return self._endpoint if self._api is self._chat else None

    @property
    def hidden_keys(self) -> Sequence[str]:
        return self._endpoint.secrets.hidden_in_replies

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

    async def deliver(self, call: Call) -> Reply:
        is_own_route = call.options.route != "chat" and self.settings.api != "custom"
        api = self._chat if is_own_route else self._api
        sent, response = await self._negotiate(api, call)
        reply = self._reader.read(response, api.read(response, sent), api.if_unreadable)
        api.answered(call, reply)
        return reply

    async def _negotiate(self, api: Api, call: Call) -> tuple[dict[str, Any], Response]:
        """Send once, and again only with less of a field that the endpoint has just refused."""
        fields = known = self._fields
        route, sent = api.request(call, self.name, fields)
        while True:
            response = await self._send(
                route, sent | self.settings.extra_body, self.settings.timeout
            )
            if not response.problem:
                # Kept only once it works: an over-long prompt draws the same complaint as a cap.
                if fields is not known:
                    self._fields = fields
                return sent, response
            is_block = block_in_problem(response.status, response.problem)
            has_begun = len(response.events or ()) > 2  # More than the error and an end mark.
            has_begun |= response.problem.holds_reply
            if is_block or has_begun or self.settings.api == "custom":
                return sent, response
            fields = fields.corrected(call, sent, response)
            refused, (_, sent) = sent, api.request(call, self.name, fields)
            if sent == refused:
                return sent, response
            call.before_resend()

    async def _send(self, route: str, body: dict[str, Any] | None, seconds: float) -> Response:
        assert self._transport
        with suppress(TimeoutError):
            return await self._transport.send(route, body, seconds)
        raise self._timed_out(seconds)

    async def _listed_models(self) -> list[str]:
        response = await self._send("models", None, min(self.settings.timeout, _LOOKUP_SECONDS))
        if response.problem:
            raise failure(response, response.problem, self._endpoint, if_not_found(self.settings))
        names = [dig(entry, "id") for entry in listed(dig(response.body, "data"))]
        return [well_formed(name) for name in names if isinstance(name, str) and name]

    async def _only_model(self) -> str:
        try:
            names = await self._listed_models()
        except CallError as error:
            problem = with_what_came(error)
            raise UsageError(f"Cannot look up the {self.role}'s model: {problem}") from None
        if len(names) == 1:
            return names[0]
        shown = printable(", ".join(names[:8])) + (", ..." if len(names) > 8 else "")
        found = f"several models ({shown})" if names else "no model"
        raise UsageError(
            f"{self.address} lists {found}. Name the {self.role} as NAME@{self.address}."
        )
