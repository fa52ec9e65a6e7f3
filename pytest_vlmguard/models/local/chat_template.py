"""A conversation as the prompt that a model's own chat template makes of it, with nothing lost."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from pytest_vlmguard.core import (
    CallError,
    Conversation,
    FatalError,
    Message,
    RejectedError,
    Text,
    ToolCall,
    ToolResult,
)
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.local.loading import Loaded
from pytest_vlmguard.models.local.worker import Job
from pytest_vlmguard.models.tools import Tool, tool_names

_TOOLS_IN_WORDS = """\
You have these tools: {tools}
To use one, reply in exactly this form:
<tool_call>{{"name": "the tool's name", "arguments": {{"an argument": "its value"}}}}</tool_call>
If no tool is needed, answer in plain words."""


def render(loaded: Loaded, job: Job) -> str:
    """The prompt. Templates differ in the form of content that they read, and some read no tools.

    One that is given the wrong form writes nothing for it, so each form is first tried on markers.
    """
    has_own = getattr(loaded.processor, "chat_template", None)
    formatter = loaded.processor if has_own else loaded.tokenizer
    if not formatter.chat_template:
        raise FatalError("no chat template", f"hf:{loaded.name} has none. Name a chat model.")

    def apply(conversation: Conversation, tools: Sequence[Tool], *, as_parts: bool) -> str:
        turns = [turn for message in conversation for turn in _turns(message, as_parts=as_parts)]
        options = job.settings.extra_body.get("chat_template_kwargs", {})
        options = options | ({"tools": list(tools)} if tools else {})
        prompt = formatter.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, **options
        )
        return well_formed(prompt)

    lost: list[str] = []
    for conversation, tools, as_parts in _forms(job, prefers_parts=bool(loaded.processor)):
        marked, markers = _marked(conversation)
        markers |= dict.fromkeys(tool_names(tools), "tool")
        with suppress(TemplateError, TypeError):
            trial = apply(marked, tools, as_parts=as_parts)
            missing = [role for marker, role in markers.items() if marker not in trial]
            is_pasted_list = "{'type': 'text'" in trial
            if not (missing or is_pasted_list):
                return apply(conversation, tools, as_parts=as_parts)
            lost = missing or lost
    raise _unfit(loaded.name, lost)


def _forms(job: Job, *, prefers_parts: bool) -> Iterator[tuple[Conversation, Sequence[Tool], bool]]:
    shapes = [True] if job.images else [prefers_parts, not prefers_parts]
    for as_parts in shapes:
        yield job.conversation, job.tools, as_parts
    if job.tools:
        for as_parts in shapes:
            yield _with_tools_in_words(job.conversation, job.tools), (), as_parts


def _turns(message: Message, *, as_parts: bool) -> Iterator[dict[str, Any]]:
    def content(text: str, images: int = 0) -> Any:
        return [*[{"type": "image"}] * images, {"type": "text", "text": text}] if as_parts else text

    results = [part for part in message.parts if isinstance(part, ToolResult)]
    for result in results:
        yield {"role": "tool", "tool_call_id": result.call_id, "content": content(result.text)}
    rest = Message(message.role, tuple(p for p in message.parts if not isinstance(p, ToolResult)))
    if rest.parts or not results:
        role = "user" if rest.role == "tool" else rest.role
        turn = {"role": role, "content": content(rest.text, len(rest.images))}
        calls = [
            {"id": c.id, "type": "function", "function": _function(c)} for c in rest.tool_calls
        ]
        yield turn | ({"tool_calls": calls} if calls else {})


def _function(call: ToolCall) -> dict[str, Any]:
    """Templates take the arguments as a dict."""
    with suppress(ValueError):
        if isinstance(arguments := json.loads(call.arguments), dict):
            return {"name": call.name, "arguments": arguments}
    return {"name": call.name, "arguments": {"input": call.arguments}}


def _with_tools_in_words(conversation: Conversation, tools: Sequence[Tool]) -> Conversation:
    """For a template that knows no tools: the definitions, calls and results as plain text."""

    def in_words(part: Any) -> Any:
        if isinstance(part, ToolCall):
            return Text(f"<tool_call>{json.dumps(_function(part), ensure_ascii=False)}</tool_call>")
        if isinstance(part, ToolResult):
            return Text(f"<tool_response>\n{part.text}\n</tool_response>")
        return part

    first, *rest = (
        Message("user" if m.role == "tool" else m.role, tuple(map(in_words, m.parts)))
        for m in conversation
    )
    listing = json.dumps([tool.get("function", tool) for tool in tools], ensure_ascii=False)
    offer = Text(_TOOLS_IN_WORDS.format(tools=listing))
    if first.role == "system":
        return Message("system", (*first.parts, offer)), *rest
    return Message("system", (offer,)), first, *rest


def _marked(conversation: Conversation) -> tuple[Conversation, dict[str, str]]:
    """The conversation with a marker for each text and call, and the role of each marker."""
    markers: dict[str, str] = {}

    def mark(part: Any, role: str) -> Any:
        marker = f"marker{len(markers)}x"
        if isinstance(part, ToolCall):
            part = replace(part, name=marker)
        elif isinstance(part, Text | ToolResult) and part.text.strip():
            part = replace(part, text=marker)
        else:
            return part
        markers[marker] = role
        return part

    marked = tuple(Message(m.role, tuple(mark(p, m.role) for p in m.parts)) for m in conversation)
    return marked, markers


def _unfit(name: str, lost: list[str]) -> CallError:
    template = f"the chat template of hf:{name}"
    if "system" in lost:
        detail = f"{template} leaves it out. Remove the system prompt."
        return FatalError("system prompt dropped", detail)
    if lost:
        return RejectedError("message dropped", f"{template} leaves out the {lost[0]}'s text.")
    return RejectedError(
        "conversation refused", f"{template} does not take these roles in this order."
    )
