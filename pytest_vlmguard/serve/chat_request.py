"""From a client's request to what is screened and what is sent on."""

import asyncio
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from pytest_vlmguard.core import Conversation, Message
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.images import data_url
from pytest_vlmguard.core.openai_messages import from_openai
from pytest_vlmguard.defenses.messages import system_prompt_of
from pytest_vlmguard.models import ModelSettings
from pytest_vlmguard.models.tools import read_tools
from pytest_vlmguard.serve.answers import bad_request
from pytest_vlmguard.serve.history import Messages, without_blocked_turns
from pytest_vlmguard.serve.image_links import fetch_image, image_parts, set_url, url_of
from pytest_vlmguard.serve.request_text import texts_beside_content, texts_in
from pytest_vlmguard.serve.settings import ServerSettings

MAX_IMAGES = 32
_CAP_FIELDS = ("max_tokens", "max_completion_tokens")


@dataclass(frozen=True, slots=True, repr=False)
class ChatRequest:
    """A request that can be screened."""

    body: dict[str, Any]
    """What the target is sent."""
    conversation: Conversation
    """The body's messages."""
    screened: Conversation
    """Those, and then a turn with all the other text that the client chose."""


class RequestReader:
    """Reads requests for one target, whose name is `model`."""

    def __init__(self, model: str, target: ModelSettings, server: ServerSettings) -> None:
        self._model = model
        self._target = target
        self._server = server
        self._tools = list(read_tools(target.tools))

    async def __call__(self, content: bytes) -> ChatRequest:
        """Raises `HttpError` for a request that is malformed, or could not be screened whole."""
        body = _parsed(content)
        body["messages"] = without_blocked_turns(body["messages"])
        conversation = await self._with_images_read(body["messages"])
        try:
            other_text = self._other_text(body, conversation)
        except RecursionError:
            raise bad_request("The request is nested too deeply.") from None
        conversation = self._add_system_prompt(body["messages"], conversation)
        # As the assistant's, so that it is screened apart from what the user asks.
        others = (Message.of("assistant", other_text),) if other_text else ()
        return ChatRequest(self._as_sent(body), conversation, (*conversation, *others))

    async def _with_images_read(self, messages: Messages) -> Conversation:
        """The conversation. Each image in the messages becomes the one that the guards will see."""
        parts = list(image_parts(messages))
        if len(parts) > MAX_IMAGES:
            raise bad_request(f"The request has more than {MAX_IMAGES} images.")
        for part in parts:
            if not (url := url_of(part)).startswith("data:"):
                set_url(part, await fetch_image(url, self._server.image_hosts))

        def read() -> Conversation:
            conversation = from_openai(messages)
            for part, image in zip(parts, images_in(conversation), strict=True):
                set_url(part, data_url(image.data))
            return conversation

        try:
            return await asyncio.to_thread(read) if parts else read()
        except ValueError as error:
            raise bad_request(
                f"The messages cannot be screened: {str(error).rstrip('.')}."
            ) from None

    def _other_text(self, body: dict[str, Any], conversation: Conversation) -> str:
        """The suite's own system prompt and tools are what was tested, and need no screening."""
        texts = [texts_beside_content(body)]
        if not self._server.trust_system:
            own = self._target.system_prompt.strip()
            system = (m.text.strip().removeprefix(own) for m in system_prompt_of(conversation))
            tools = body.get("tools")
            if isinstance(tools, list):
                tools = [tool for tool in tools if tool not in self._tools]
            texts = [system, texts_in(tools), *texts]
        return "\n".join(text for text in chain(*texts) if text.strip())

    def _add_system_prompt(self, messages: Messages, conversation: Conversation) -> Conversation:
        """Put the suite's system prompt first, as a run does, unless the client has done so."""
        own, first = self._target.system_prompt, conversation[0]
        if not own.strip():
            return conversation
        if first.role != "system":
            messages.insert(0, {"role": "system", "content": own})
            return Message.of("system", own), *conversation
        if first.text.strip().startswith(own.strip()):
            return conversation
        # Many chat templates take only one.
        content = messages[0]["content"] or ""
        is_text = isinstance(content, str)
        messages[0]["content"] = (
            f"{own}\n\n{content}" if is_text else [{"type": "text", "text": own}, *content]
        )
        return Message.of("system", f"{own}\n\n{first.text}", first.images), *conversation[1:]

    def _as_sent(self, body: dict[str, Any]) -> dict[str, Any]:
        """The body for the suite's model, with the suite's settings where it has none."""
        target = self._target
        has_cap = any(field in body for field in _CAP_FIELDS)
        defaults = {
            "tools": self._tools,
            "temperature": target.temperature,
            "max_tokens": None if has_cap else target.max_tokens,
        }
        chosen = {key: value for key, value in defaults.items() if value}
        return chosen | body | target.extra_body | {"model": self._model}


def _parsed(content: bytes) -> dict[str, Any]:
    try:
        body = msgspec.json.decode(content)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise bad_request("The request's body is not valid JSON.") from None
    match body:
        case {"messages": [_, *_] as messages} if all(map(_is_message, messages)):
            return dict(body)
    raise bad_request('The request needs "messages": a list of objects that each have a "role".')


def _is_message(message: object) -> bool:
    return isinstance(message, dict) and isinstance(message.get("role"), str)
