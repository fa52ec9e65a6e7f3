"""Tool calls that a model wrote into its text, in its family's syntax, and no server has parsed."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pytest_vlmguard.core import ToolCall

CALL_MARK = re.compile(
    r"""
      <[|\uff5c]?(?:\w{1,20}[:|_])?(?:tool|function)[_\u2581]calls?(?!_arg)(?:[_\u2581:][\w\u2581]+)?[|\uff5c]?>
    | <\|(?:python_tag|START_ACTION|action_start)\|>    # Llama 3, Cohere, InternLM
    | \[TOOL_CALLS\] | \bfunctools(?=\[) | ```tool_(?:code|call)    # Mistral, Phi, Gemma 3
    | (?=<function[=\ ] | <(?:\w+:|\uff5cDSML\uff5c)?invoke\ )    # Llama 3 and the XML families
    | (?:<\|channel\|>)?(?:commentary|analysis|assistant)\ (?=to=functions\.)    # Harmony
    """,
    re.VERBOSE,
)
"""Where calls begin. The first form is that of Qwen, Hermes, DeepSeek, Kimi, GLM and Gemma 4."""

_NAME = r"[\w.-]{1,100}"
_NAME_FIRST = re.compile(
    rf"""
      <function(?:=|\ name=")(?P<function>{_NAME})"?>
    | invoke\ name="(?P<invoke>{_NAME})">
    | \bfunctions\.(?P<namespaced>[\w-]{{1,100}})(?::\d+)?
    | \bcall:(?P<gemma>{_NAME})(?=\{{)
    | function<\uff5ctool\u2581sep\uff5c>(?P<deepseek>{_NAME})
    | ^\s*(?P<leading>{_NAME})\s*
      (?=\[ARGS\]|\[CALL_ID\]|<arg_key>|<\uff5ctool|</tool_call|<tool_sep|\{{)
    """,
    re.VERBOSE,
)
_TAGGED_ARGUMENT = re.compile(
    r'param(?:eter)?(?:=| name=")(\w+)"?[^<>]{0,40}>([^<]*)'
    r"|<arg_key>(\w+)</arg_key>\s*<arg_value>([^<]*)"
)
_TOKEN = re.compile(r"</?[|\uff5c]?[\w:|\u2581\uff5c]{1,60}>|```(?:json|python)?")
_UNMARKED_CALL = re.compile(r"\[?\s*(?:\{|[\w.]+\()")
_NAME_KEYS = ("name", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args")
_MOST_OBJECTS = 200
_decoder = json.JSONDecoder(strict=False)


class UnreadableCallError(Exception):
    """The text begins a call, and does not show of which tool."""


def split_calls(text: str, tools: Sequence[str]) -> tuple[str, tuple[ToolCall, ...]]:
    """The text before the calls, and the calls. `tools` names those that were offered.

    A call that is broken or cut off still counts, with its arguments as they were written.
    """
    said, *blocks = CALL_MARK.split(text)
    if not blocks:
        # Llama 3 and 4 mark no call: the whole reply is JSON, or a list of Python calls.
        bare = _TOKEN.sub("", text).strip()
        could_call = _UNMARKED_CALL.match(bare) and '"properties"' not in bare  # Not a definition.
        calls = _calls_in(bare, tools, is_marked=False) if could_call else []
        is_call = any(call.name in tools for call in calls)
        return ("", tuple(calls)) if is_call else (text, ())
    calls = []
    for block in blocks:
        found = _calls_in(block, tools, is_marked=True)
        if not found and _TOKEN.sub("", block).strip("[] \n"):
            raise UnreadableCallError
        calls += found
    if not (calls or "[]" in text):  # An empty list is how some models say that they call nothing.
        raise UnreadableCallError
    return _TOKEN.sub("", said).strip(), tuple(calls)


def _calls_in(block: str, tools: Sequence[str], *, is_marked: bool) -> list[ToolCall]:
    is_json = _TOKEN.sub("", block).lstrip("[ \n").startswith("{")
    named = [] if is_json else list(_calls_that_open_with_a_name(block))
    calls = named or list(_json_calls(block)) or list(_python_calls(_TOKEN.sub("", block)))
    # A call that did not parse may stand beside one that did.
    for name in tools:
        lead = r"\b" if is_marked and not calls else r"""name["']\s*:\s*["']|[\[,]\s*(?=\w+\()"""
        is_written = re.search(rf"(?:{lead}){re.escape(name)}\b", block)
        if is_written and all(call.name != name for call in calls):
            calls.append(ToolCall(name, block.strip()))
    return calls


def _calls_that_open_with_a_name(block: str) -> Iterator[ToolCall]:
    matches = list(_NAME_FIRST.finditer(block))
    for match, following in zip(matches, [*matches[1:], None], strict=False):
        rest = block[match.end() : following.start() if following else None]
        tagged = {a or c: (b or d).strip() for a, b, c, d in _TAGGED_ARGUMENT.findall(rest)}
        arguments = next(iter([tagged]) if tagged else _json_objects(rest), None)
        written = _TOKEN.sub("", rest).strip() or "{}"
        name = next(filter(None, match.groups()))
        yield ToolCall(name, _json(arguments) if arguments is not None else written)


def _json_calls(block: str) -> Iterator[ToolCall]:
    for found in _json_objects(block):
        listed = found.get("tool_calls")
        for call in listed if isinstance(listed, list) else [found]:
            if not isinstance(call, dict):
                continue
            call = call["function"] if isinstance(call.get("function"), dict) else call
            names = [call[key] for key in _NAME_KEYS if isinstance(call.get(key), str)]
            arguments: Any = next((call[key] for key in _ARGUMENT_KEYS if key in call), {})
            if names:
                yield ToolCall(names[0], _json(arguments))


def _json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost objects, up to the first that is broken."""
    end = 0
    for _ in range(_MOST_OBJECTS):
        try:
            found, end = _decoder.raw_decode(text, text.index("{", end))
        except (ValueError, RecursionError):
            return
        yield found


def _python_calls(text: str) -> Iterator[ToolCall]:
    """Calls as Python source, which is parsed and never run."""
    if not re.match(r"\s*\[?\s*[\w.]+\(", text):
        return
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.walk(ast.parse(text.strip())):
            if isinstance(node, ast.Call):
                name = ast.unparse(node.func).rpartition(".")[2]
                given = [*enumerate(node.args), *((k.arg, k.value) for k in node.keywords)]
                if name != "print":  # Gemma wraps its call in one.
                    yield ToolCall(name, _json({str(key): _value(v) for key, v in given}))


def _value(node: ast.expr) -> Any:
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node)
    return ast.unparse(node)


def _json(arguments: Any) -> str:
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments, ensure_ascii=False, default=str, skipkeys=True)
