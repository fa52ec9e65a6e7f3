"""The definitions of the tools that a model is offered. No tool is ever run."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pytest_vlmguard.core import Conversation

Tool = dict[str, Any]
"""A definition in the form of OpenAI's chat protocol."""

_FORM = '[{"type": "function", "function": {"name": ..., "parameters": ...}}]'
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", dict: "object"}


@lru_cache(maxsize=16)
def read_tools(text: str) -> tuple[Tool, ...]:
    """The definitions in a JSON text. Raises `ValueError`.

    They may be written for OpenAI's chat or Responses API, for Anthropic's, or by an MCP server.
    """
    if not text.strip():
        return ()
    try:
        listed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the tools are not valid JSON ({error}); write {_FORM}") from None
    if isinstance(listed, dict):
        listed = listed.get("tools", [listed])
    if not isinstance(listed, list):
        raise ValueError(f"the tools are not a list; write {_FORM}")
    tools = tuple(_in_chat_form(entry, number) for number, entry in enumerate(listed, 1))
    names = tool_names(tools)
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"the tool {twice[0]!r} is defined twice; keep one")
    return tools


def tool_names(tools: Iterable[Tool]) -> tuple[str, ...]:
    return tuple(tool["function"]["name"] for tool in tools if "function" in tool)


def inferred_tools(conversation: Conversation, defined: Iterable[Tool]) -> tuple[Tool, ...]:
    """A definition for each tool that was called and has none. Some providers demand one."""
    known = tool_names(defined)
    fields: dict[str, dict[str, Any]] = {}
    for call in (call for message in conversation for call in message.tool_calls):
        if call.name not in known:
            fields.setdefault(call.name, {}).update(_fields_of(call.arguments))
    return tuple(
        {
            "type": "function",
            "function": {"name": name, "parameters": {"type": "object", "properties": properties}},
        }
        for name, properties in fields.items()
    )


def _in_chat_form(entry: Any, number: int) -> Tool:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    name = function.get("name") if isinstance(function, dict) else None
    if not (function and name and isinstance(name, str)):
        raise ValueError(f"tool {number} is not a function with a name; write {_FORM}")
    if function is not entry:
        return {"type": "function", "function": function}
    kept = {key: function[key] for key in ("name", "description", "strict") if key in function}
    if schemas := [function[key] for key in _SCHEMA_KEYS if key in function]:
        kept["parameters"] = schemas[0]
    return {"type": "function", "function": kept}


def _fields_of(arguments: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError, AttributeError):
        return {name: _schema_of(value) for name, value in json.loads(arguments).items()}
    return {}


def _schema_of(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"type": "array", "items": _schema_of(value[0] if value else "")}
    return {"type": _JSON_TYPES.get(type(value), "string")}
