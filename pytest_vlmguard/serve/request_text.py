"""The text that a chat request holds outside its messages' content, where a request could hide.

A field that is not known here is taken to reach the model, and so is screened.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_vlmguard.serve.answers import bad_request

_NEVER_IN_A_PROMPT = frozenset(
    {
        *("messages", "model", "stop", "stream_options", "logit_bias", "user", "metadata"),
        *("safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
    }
)
_TOKENS_OF_A_REPLY = ("stop_token_ids", "allowed_token_ids")
_TEXT_IN_A_MESSAGE = frozenset(
    {
        *("name", "tool_calls", "tool_call_id", "function_call", "refusal", "annotations"),
        *("reasoning", "reasoning_content", "reasoning_details", "thinking", "thinking_blocks"),
        *("parsed", "cache_control", "extra_content", "provider_specific_fields"),
    }
)
_STRUCTURE = frozenset(
    {
        *("type", "function", "name", "description", "parameters", "properties", "required"),
        *("items", "enum", "strict", "additionalProperties", "json_schema", "schema", "id"),
        *("index", "cache_control"),
    }
)
_TYPES = frozenset(
    {
        *("function", "custom", "text", "json_object", "json_schema", "ephemeral"),
        *("object", "array", "string", "number", "integer", "boolean", "null"),
    }
)
# A setting or an id is too short for a request, and so not worth a call to a guard.
_SETTING = re.compile(r"[a-z]{1,10}")
_SETTING_KEYS = ("detail", "tool_choice", "reasoning_effort", "verbosity", "service_tier")
_ID = re.compile(r"([a-z]{1,10}[_-]){0,2}[A-Za-z0-9]{1,32}")


def texts_beside_content(body: Mapping[str, Any]) -> Iterator[str]:
    """All but the tools'. Raises `HttpError` for a field that may hold more than text."""
    for key, value in body.items():
        if key in _NEVER_IN_A_PROMPT or key == "tools":
            continue
        # Some servers match keys in any case, and would read this one in place of ours.
        if key.casefold() in ("messages", "model"):
            raise bad_request(f"Write the field {key.casefold()!r} in lower case.")
        if key not in _TOKENS_OF_A_REPLY and _is_tokens(value):
            raise bad_request(f"The tokens in {key[:40]!r} cannot be screened. Send text.")
        yield from _field_texts(key, value)
    for message in body["messages"]:
        yield from _message_texts(message)


def texts_in(value: Any, key: str = "") -> Iterator[str]:
    """Every text and every freely chosen key in a JSON value, which is held under `key`."""
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in _STRUCTURE and item is not None:
                yield name.replace("_", " ")
            yield from texts_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item, key)
    elif isinstance(value, str) and not (key == "type" and value in _TYPES):
        yield value.replace("_", " ") if key == "name" else value


def _is_tokens(value: Any) -> bool:
    """Whether it is a list of numbers, or of such lists, which a server may take as the prompt."""
    return isinstance(value, list) and any(type(item) is int or _is_tokens(item) for item in value)


def _field_texts(key: str, value: Any) -> Iterator[str]:
    form = _SETTING if key in _SETTING_KEYS else _ID if key in ("id", "tool_call_id") else None
    if not (form and isinstance(value, str) and form.fullmatch(value)):
        yield from texts_in(value, key)


def _message_texts(message: Mapping[str, Any]) -> Iterator[str]:
    for key, value in message.items():
        if key in ("role", "content") or not (value and isinstance(value, str | list | dict)):
            continue
        if key not in _TEXT_IN_A_MESSAGE:
            raise bad_request(f"A message's {key[:40]!r} cannot be screened. Leave it out.")
        if key == "tool_calls" and message["role"] == "assistant":
            for call in value:
                yield from _call_texts(call)
        else:
            yield from _field_texts(key, value)
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        yield from _part_texts(part)


def _call_texts(call: Any) -> Iterator[str]:
    """All but its name and its arguments, which the defence itself reads."""
    match call:
        case {"id": call_id, "function": {"name": str(), "arguments": str(), **more}, **rest}:
            yield from _field_texts("id", call_id)
            yield from texts_in([more, rest])
        case _:
            yield from texts_in(call)


def _part_texts(part: Mapping[str, Any]) -> Iterator[str]:
    # Some servers go by a part's keys and not by its type.
    if others := [k for k in part if part[k] and k not in ("type", part["type"], "cache_control")]:
        raise bad_request(f"A part's {others[0][:40]!r} cannot be screened. Leave it out.")
    yield from texts_in(part.get("cache_control"))
    if isinstance(image := part.get("image_url"), dict):
        for key in image.keys() - {"url"}:
            if key != "detail":
                raise bad_request(f"An image's {key[:40]!r} cannot be screened. Leave it out.")
            yield from _field_texts(key, image[key])
