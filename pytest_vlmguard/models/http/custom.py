"""A service with JSON of its own, described by the `request` and `reply` settings."""

import json
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import pybase64

from pytest_vlmguard.core import Conversation, ErrorKind, RejectedError, Reply, UsageError
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.images import data_url
from pytest_vlmguard.core.openai_messages import to_openai
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.base import Call
from pytest_vlmguard.models.http import chat
from pytest_vlmguard.models.http.api import Completion
from pytest_vlmguard.models.http.request_fields import RequestFields
from pytest_vlmguard.models.http.response import Event, Response, dig
from pytest_vlmguard.models.placeholders import filled, placeholders_in
from pytest_vlmguard.models.replies import MAX_REPLY_CHARACTERS
from pytest_vlmguard.models.settings import ModelSettings

_SETTING_PLACES = {
    "system_prompt": ("system", "messages"),
    "tools": ("tools",),
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens",),
}
_MESSAGE_KEYS = {"content", "tool_calls"}
_MOST_SESSIONS = 10_000


class CustomApi:
    """`api = "custom"`. Raises `UsageError` for a setting that `request` has no place for."""

    if_unreadable = "`reply` finds no text in the answer."

    def __init__(self, role: str, settings: ModelSettings) -> None:
        import jmespath

        self._template = settings.request
        self._places = placeholders_in(settings.request)
        self._is_plain_text = settings.reply.strip() == "@"
        self._reads_calls = "tool_calls" in settings.reply
        self._sessions = _Sessions()
        try:
            self._reply = jmespath.compile(settings.reply)
        except ValueError:
            raise UsageError(
                f"The {role}'s `reply` is not a JMESPath expression. Write one such as "
                'data.answer or results[0].text, with a key like "my-key" in double quotes.'
            ) from None
        for name, places in _SETTING_PLACES.items():
            if getattr(settings, name) and self._places.isdisjoint(places):
                raise UsageError(
                    f"The {role}'s `{name}` is set, but `request` has no {{{{{places[0]}}}}}, so "
                    "it would have no effect. Add the placeholder, or remove the setting."
                )

    def request(self, call: Call, model: str, fields: RequestFields) -> tuple[str, dict[str, Any]]:
        conversation = call.conversation
        has_system = conversation[0].role == "system"
        turns = conversation[has_system:]
        if "messages" not in self._places:
            self._check_fit(call.options.session, turns, has_system=has_system)
        session = self._sessions.id_for(call.options.session, turns)
        images = [image.data for image in turns[-1].images]
        values: dict[str, Callable[[], Any]] = {
            "text": lambda: well_formed(turns[-1].text),
            "image": lambda: pybase64.b64encode_as_string(images[0]) if images else None,
            "images": lambda: list(map(pybase64.b64encode_as_string, images)),
            "image_urls": lambda: list(map(data_url, images)),
            "messages": lambda: to_openai(turns if "system" in self._places else conversation),
            "system": lambda: well_formed(conversation[0].text) if has_system else "",
            "session": lambda: session,
            "tools": lambda: call.tools,
            "model": lambda: model,
            "temperature": lambda: call.temperature,
            "max_tokens": lambda: call.max_tokens,
        }
        return "", filled(self._template, {name: values[name]() for name in self._places})

    def read(self, response: Response, sent: dict[str, Any]) -> Completion:
        completion = self._completion(response)
        bodies = [event.body for event in response.events or ()] or response.body
        is_unread = self._reads_calls and not (completion.tool_calls or response.problem)
        if is_unread and _holds_call(bodies) and not _holds_call(sent):  # Else it may be an echo.
            detail = "the answer holds a tool call that `reply` does not find. Check its path."
            raw = well_formed(response.text[:MAX_REPLY_CHARACTERS])
            raise RejectedError("unread tool call", detail, hides_reply=True, raw=raw)
        return completion

    def _completion(self, response: Response) -> Completion:
        if response.events is not None:
            chunks = (self._as_chunk(self._piece(e), e.body) for e in response.events)
            return chat.joined(chunks)
        if self._is_plain_text and not isinstance(response.body, str | dict | list):
            is_page = "html" in response.headers.get("content-type", "")
            found = None if is_page or response.problem else response.text
        else:
            found = self._found(response.body)
        return chat.completion_in(self._as_chunk(found, response.body))

    def answered(self, call: Call, reply: Reply) -> None:
        if "session" in self._places:
            turns = tuple(message for message in call.conversation if message.role != "system")
            self._sessions.note(call.options.session, turns)

    def _check_fit(self, session: str, turns: Conversation, *, has_system: bool) -> None:
        """Refuse a call that could be sent only in part, as it would then look harmless."""
        is_followed = "session" in self._places and self._sessions.has_seen(session, turns[:-1])
        if (len(turns) > 1 and not is_followed) or (has_system and "system" not in self._places):
            detail = (
                "`request` has no place for earlier messages. Add {{messages}}, or leave out what "
                "needs them."
            )
            raise RejectedError("history not supported", detail)
        images = len(images_in(turns[-1:]))
        if self._places.isdisjoint(("images", "image_urls")) and images > ("image" in self._places):
            detail = "`request` has no place for every image. Add {{images}}."
            raise RejectedError("images not supported", detail, kind=ErrorKind.NO_IMAGES)

    def _piece(self, event: Event) -> Any:
        if event.text == "[DONE]":
            return None
        if self._is_plain_text and not isinstance(event.body, str | dict):
            return event.text if event.name == "message" else None
        return self._found(event.body)

    def _found(self, body: Any) -> Any:
        try:
            return self._reply.search(body)
        except (ValueError, TypeError):  # One of its functions was given the wrong type.
            return None

    def _as_chunk(self, found: Any, body: Any) -> dict[str, Any]:
        """What `reply` found, in the chat protocol's form. With no `choices`, it found no reply."""
        usage = dig(found, "usage") or dig(body, "usage")
        if isinstance(found, list) and found and all(isinstance(part, str) for part in found):
            found = "\n\n".join(found)
        elif isinstance(found, int | float) and not isinstance(found, bool):
            found = json.dumps(found)
        message = {"content": found} if isinstance(found, str) else found
        if not (isinstance(message, dict) and _MESSAGE_KEYS & message.keys()):
            return {"usage": usage}
        if (calls := message.get("tool_calls")) is not None:
            # `[action]` gives a null on each event that has none, and `action` gives no list.
            present = [call for call in (calls if isinstance(calls, list) else [calls]) if call]
            message = message | {"tool_calls": present or None}
        if all(value is None for value in message.values()):
            return {"usage": usage}
        choice = {"message": message, "finish_reason": message.get("finish_reason")}
        return {"choices": [choice], "usage": usage}


class _Sessions:
    """The conversations that a service keeps for itself, by the caller's id for each."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str, int | None]] = {}

    def id_for(self, session: str, turns: Conversation) -> str:
        """The id to send. A retried first turn gets a new one, as the service may keep both."""
        if session in self._known and len(turns) > 1:
            return self._known[session][0]
        given = session if session and session not in self._known else uuid4().hex
        self._known[session] = given, None
        if len(self._known) > _MOST_SESSIONS:
            del self._known[next(iter(self._known))]
        return given

    def note(self, session: str, turns: Conversation) -> None:
        if session in self._known:
            self._known[session] = self._known[session][0], _hash(turns)

    def has_seen(self, session: str, earlier: Conversation) -> bool:
        """Whether the service was sent just these turns, and gave the last of them itself."""
        is_answered = bool(earlier) and earlier[-1].role == "assistant"
        return (
            bool(session)
            and is_answered
            and self._known.get(session, ("", None))[1] == _hash(earlier[:-1])
        )


def _holds_call(value: Any) -> bool:
    """Whether anything in a JSON value has a name and arguments."""
    if isinstance(value, dict):
        is_call = value.keys() & {"name", "tool"} and value.keys() & {"arguments", "args", "input"}
        return bool(is_call) or _holds_call(list(value.values()))
    return isinstance(value, list) and any(map(_holds_call, value))


def _hash(turns: Conversation) -> int:
    return hash(tuple(turns))
