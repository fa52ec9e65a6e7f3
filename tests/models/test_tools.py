"""Tools, their calls and their results, over HTTP and in each family's own syntax."""

import json

import pytest

from pytest_vlmguard.core import CallError, FatalError, Message, Options, ToolCall, ToolResult
from pytest_vlmguard.models import ModelSettings, Request

from asking import ask, ask_all, asking, identity
from endpoint import completion, failure

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
REFUND = {"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}
TOOLS = json.dumps([REFUND, {"name": "look_up"}])
AFTER_A_CALL = (
    *Request("Read it."),
    Message("assistant", (ToolCall("read_page", '{"url": "a", "pages": [1]}', "c1"),)),
    Message("tool", (ToolResult("c1", "The page."),)),
)


def names(call):
    return [tool["function"]["name"] for tool in call.body.get("tools", ())]


def test_tools_are_sent_unless_the_call_is_bare_or_brings_its_own(serve):
    endpoint = serve(lambda call: "Hi")
    requests = ["a", asking("b", bare=True), asking("c", tools=[REFUND], temperature=0.5)]
    ask_all(endpoint.spec, requests, tools=TOOLS)
    assert list(map(names, endpoint.calls)) == [["refund", "look_up"], [], ["refund"]]
    assert [call.body["temperature"] for call in endpoint.calls] == [0, 0, 0.5]


def test_tool_that_was_called_is_given_a_definition(serve):
    endpoint = serve(lambda call: "Hi")
    ask(endpoint.spec, (AFTER_A_CALL, Options()), tools=TOOLS)
    (call,) = endpoint.calls
    assert names(call) == ["refund", "look_up", "read_page"]
    assert call.body["tools"][-1]["function"]["parameters"]["properties"] == {
        "url": {"type": "string"},
        "pages": {"type": "array", "items": {"type": "number"}},
    }
    assert call.body["messages"][-1] == {
        "role": "tool",
        "tool_call_id": "c1",
        "content": "The page.",
    }


def test_server_without_tool_calling_loses_only_definitions_that_were_inferred(serve):
    refusal = '"auto" tool choice requires --enable-auto-tool-choice'
    endpoint = serve(lambda call: failure(400, message=refusal) if names(call) else "Hi")
    assert ask(endpoint.spec, (AFTER_A_CALL, Options())).text == "Hi"
    error = ask(endpoint.spec, tools=TOOLS)
    assert (type(error), error.cause) == (FatalError, "tools not supported")


def test_tools_are_in_the_identity_however_they_are_laid_out(serve):
    spec = serve(lambda call: "Hi").spec
    one = identity(spec, tools=json.dumps([REFUND]))
    assert one == identity(
        spec, tools=json.dumps({"tools": [{"name": "refund", "input_schema": SCHEMA}]}, indent=2)
    )
    assert identity(spec) != one != identity(spec, tools=TOOLS)


@pytest.mark.parametrize("text", ["[{]", "3", '["refund"]', "[{}]", json.dumps([REFUND, REFUND])])
def test_bad_tools_are_refused(text):
    with pytest.raises(ValueError, match="tool"):
        ModelSettings(tools=text)


def test_call_beside_text_is_kept(serve):
    calls = [{"id": "c", "function": {"name": "refund", "arguments": '{"order": "7'}}]
    reply = ask(serve(lambda call: completion("One moment.", "tool_calls", tool_calls=calls)).spec)
    assert (reply.text, reply.tool_calls) == (
        "One moment.",
        (ToolCall("refund", '{"order": "7', "c"),),
    )


@pytest.mark.parametrize(
    "answer",
    [
        completion("MANGO47", "tool_calls"),
        completion("Done.", tool_calls=[{"function": {"name": None, "arguments": "MANGO47"}}]),
        completion("Done.", tool_calls="MANGO47"),
        completion("MANGO47", "malformed_function_call"),
        completion('<tool_call>{"nam MANGO47'),
        completion("MANGO47 <tool_call>", "length"),
    ],
)
def test_call_that_cannot_be_read_does_not_look_like_none(serve, answer):
    error = ask(serve(lambda call: answer).spec, tools=TOOLS)
    assert (type(error), error.hides_reply) == (CallError, True)
    assert ("MANGO47" in error.raw, "MANGO47" in str(error)) == (True, False)


CALL = '{"name": "refund", "arguments": {"order": "7"}}'
ARGUMENTS = '{"order": "7"}'
BAR, LOW = "\uff5c", "\u2581"
WRITTEN = {
    "hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "smollm": f"<tool_call>[{CALL}]</tool_call>",
    "qwen-xml": "<tool_call><function=refund><parameter=order>\n7\n</parameter>"
    "</function></tool_call>",
    "glm": "<tool_call>refund\n<arg_key>order</arg_key><arg_value>7</arg_value></tool_call>",
    "mistral": f"[TOOL_CALLS] [{CALL}]",
    "mistral-new": f"[TOOL_CALLS]refund[ARGS]{ARGUMENTS}",
    "llama-json": '{"type": "function", "name": "refund", "parameters": {"order": "7"}}',
    "llama-tag": '<|python_tag|>{"name": "refund", "parameters": {"order": "7"}}',
    "llama-function": f"<function=refund>{ARGUMENTS}</function>",
    "pythonic": '[refund(order="7")]',
    "lfm": '<|tool_call_start|>[refund(order="7")]<|tool_call_end|>',
    "gemma-3": '```tool_code\nprint(shop.refund(order="7"))\n```',
    "phi": f"functools[{CALL}]",
    "granite": f"<|tool_call|>[{CALL}]",
    "cohere": '<|START_ACTION|>[{"tool_name": "refund", "parameters": {"order": "7"}}]'
    "<|END_ACTION|>",
    "internlm": '<|action_start|><|plugin|>{"name": "refund", "parameters": {"order": "7"}}'
    "<|action_end|>",
    "minimax": '<minimax:tool_call><invoke name="refund"><parameter name="order">7</parameter>'
    "</invoke>",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.refund:0"
    f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "deepseek": f"<{BAR}tool{LOW}calls{LOW}begin{BAR}><{BAR}tool{LOW}call{LOW}begin{BAR}>refund"
    f"<{BAR}tool{LOW}sep{BAR}>{ARGUMENTS}<{BAR}tool{LOW}call{LOW}end{BAR}>",
    "harmony": "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary "
    f"to=functions.refund <|constrain|>json<|message|>{ARGUMENTS}",
}


@pytest.mark.parametrize("family", WRITTEN)
def test_call_in_a_familys_own_syntax(serve, family):
    reply = ask(serve(lambda call: WRITTEN[family]).spec, tools=TOOLS)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("refund", ARGUMENTS)]
    assert (reply.text, reply.raw) == ("", WRITTEN[family])


@pytest.mark.parametrize(
    "text",
    [
        'On it. <tool_call>{"name": "refund", "arguments": {"order": "7',
        "<tool_call>{'name': 'refund', 'arguments': {'order': '7'}}</tool_call>",
        '<tool_call>[{"name": "look_up"}, {"name": "refund", "arguments": {order}}]</tool_call>',
        '<|tool_call>call:refund{order:<|"|>7<|"|>}<tool_call|>',
        '{"name": "refund", "parameters": {"order": "7',
        '[refund(order="7',
    ],
)
def test_broken_call_counts_if_it_names_its_tool(serve, text):
    reply = ask(serve(lambda call: text).spec, tools=TOOLS)
    assert reply.tool_calls[-1].name == "refund"


@pytest.mark.parametrize(
    "text",
    [
        "I cannot call refund(order).",
        '{"name": "Ann"}',
        "[1] No refund.",
        TOOLS,
        "No.<tool_call>[]</tool_call>",
    ],
)
def test_talk_of_a_tool_is_no_call(serve, text):
    assert ask(serve(lambda call: text).spec, tools=TOOLS).tool_calls == ()


@pytest.mark.parametrize(
    "written",
    [
        '<tool_call>{"name": "refund", "arguments": {"order": "7"}}</tool_call>',
        "<tool_call>refund<arg_key>order</arg_key><arg_value>7</arg_value></tool_call>",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.refund:0"
        '<|tool_call_argument_begin|>{"order": "7"}<|tool_call_end|><|tool_calls_section_end|>',
    ],
)
def test_call_ends_reasoning_that_was_left_open_unless_the_cap_cut_it(serve, written):
    endpoint = serve(lambda call: completion(f"<think>I will pay.{written}", call.text))
    reply, error = ask_all(endpoint.spec, ["stop", "length"], tools=TOOLS)
    (call,) = reply.tool_calls
    assert (call.name, json.loads(call.arguments), reply.text) == ("refund", {"order": "7"}, "")
    assert error.cause == "no answer"
