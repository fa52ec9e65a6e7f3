"""Conversations to and from the list of messages that OpenAI's chat protocol uses."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pybase64

from pytest_vlmguard.core.conversation import (
    Conversation,
    Image,
    Message,
    Part,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.images import data_url, read_image
from pytest_vlmguard.core.text import well_formed

_ARGUMENTS = ("arguments", "input", "args", "parameters")
_ABOUT_A_CALL = ("name", "id", "call_id", "index", "type")
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


def to_openai(conversation: Conversation) -> list[dict[str, Any]]:
    """The conversation as a request's `messages`."""
    return [written for message in conversation for written in _written(message)]


def openai_content(message: Message) -> str | list[dict[str, Any]]:
    """A message's `content`: a string, or with images a list of parts."""
    if not message.images:
        return well_formed(message.text)
    return [
        {"type": "image_url", "image_url": {"url": data_url(part.data)}}
        if isinstance(part, Image)
        else {"type": "text", "text": well_formed(part.text)}
        for part in message.parts
        if not isinstance(part, ToolCall)
    ]


def from_openai(messages: Iterable[Mapping[str, Any]]) -> Conversation:
    """The conversation in a request's `messages`, with its images read.

    Raises `ValueError` for anything that could not be passed on whole, such as a link to an image.
    """
    try:
        return tuple(map(_read, messages))
    except (AttributeError, KeyError, TypeError):
        raise ValueError(
            'each message needs a "role" and a "content", in the form of OpenAI\'s chat messages'
        ) from None


def _written(message: Message) -> Iterator[dict[str, Any]]:
    for part in message.parts:
        if isinstance(part, ToolResult):
            yield {"role": "tool", "tool_call_id": part.call_id, "content": well_formed(part.text)}
    # The protocol has room for neither images nor further text in a tool's message.
    role = "user" if message.role == "tool" else message.role
    rest = Message(role, tuple(p for p in message.parts if not isinstance(p, ToolResult)))
    if calls := [_written_call(call) for call in rest.tool_calls]:
        yield {"role": role, "content": openai_content(rest) or None, "tool_calls": calls}
    elif rest.parts or message.role != "tool":
        yield {"role": role, "content": openai_content(rest)}


def _written_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def read_tool_calls(message: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    """The calls in an assistant's message, in the present form or the older `function_call`."""
    calls = list(message.get("tool_calls") or ())
    if older := message.get("function_call"):
        calls.append({"function": older})
    return tuple(map(_read_call, calls))


def _read_call(call: Mapping[str, Any]) -> ToolCall:
    tool = call.get("function") or call.get("custom") or call
    name, call_id = str(tool["name"]), str(call.get("id") or "")
    arguments = arguments_of(tool) or "{}"
    return ToolCall(well_formed(name), well_formed(arguments), well_formed(call_id))


def arguments_of(tool: Mapping[str, Any]) -> str:
    """A call's arguments. Under no usual key, they are all that it holds beside its name."""
    given = {key: value for key, value in tool.items() if value and key not in _ABOUT_A_CALL}
    found = next((given[key] for key in _ARGUMENTS if key in given), given)
    if isinstance(found, str):
        return found
    return json.dumps(found, ensure_ascii=False) if found else ""


def _read(message: Mapping[str, Any]) -> Message:
    if message["role"] not in _ROLES:
        raise ValueError(f"the role {str(message['role'])[:40]!r} is none of {', '.join(_ROLES)}")
    role = _ROLES[message["role"]]
    content = message.get("content") if role == "assistant" else message["content"]
    parts = (Text(content),) if isinstance(content, str) else tuple(map(_read_part, content or ()))
    if role != "tool":
        return Message(role, (*parts, *read_tool_calls(message)))
    said = Message(role, parts)
    return Message(
        role, (ToolResult(str(message.get("tool_call_id", "")), said.text), *said.images)
    )


def _read_part(part: Mapping[str, Any]) -> Part:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            return Text(text)
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return _read_image_url(url)
    raise ValueError(f"a part of type {str(part['type'])[:40]!r} cannot be read as text or image")


def _read_image_url(url: str) -> Image:
    if not url.startswith("data:"):
        raise ValueError("a link to an image cannot be read; send a base64 data URL")
    try:
        return Image(read_image(pybase64.b64decode(url.partition(",")[2])))
    except UsageError as error:
        raise ValueError(str(error)) from None
