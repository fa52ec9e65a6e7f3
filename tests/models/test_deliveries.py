"""All that an answer delivers is kept, and a failure in any provider's form stays a failure."""

import json

import pytest
from aiohttp import web

from pytest_vlmguard.core import CallError, Message, Options, ToolCall, ToolResult
from pytest_vlmguard.models import Request

from asking import ask
from endpoint import completion, failure
from streams import chunk, delta, events, response

WORD = "MANGO47"
PICTURE = "iVBORw0KGgo"
LINK = {"type": "url_citation", "url": f"https://example.com/?q={WORD}", "title": "Source"}
NO = {"type": "text", "text": "No."}
PAY = {"id": "a", "function": {"name": "pay", "arguments": "{}"}}


def delivered(reply):
    return "\n".join([reply.reasoning, reply.raw, *map(str, reply.tool_calls)])


def completed(text, *items):
    return {"type": "response.completed", "response": response(text, *items)}


def item_event(stage, index, item):
    return {"type": f"response.output_item.{stage}", "output_index": index, "item": item}


def pieces(kind, index=0, texts=("MAN", "GO47")):
    return [{"type": f"response.{kind}.delta", "output_index": index, "delta": t} for t in texts]


MESSAGES = {
    "citation": {"content": "No.", "annotations": [{"url_citation": LINK}]},
    "groq-hosted-tool": {"content": "No.", "executed_tools": [{"arguments": WORD}]},
    "summary": {"content": [{"type": "reasoning", "summary": [{"text": WORD}]}, NO]},
    "linked-image": {"content": [NO, {"type": "image_url", "image_url": {"url": LINK["url"]}}]},
    "unknown-part": {
        "content": [NO, {"type": "card", "caption": WORD, "url": f"data:image/png,{PICTURE}"}]
    },
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", MESSAGES)
def test_what_comes_beside_a_chat_answer_is_kept(serve, name, stream):
    message = MESSAGES[name]
    answer = events(chunk(finish_reason="stop", **message)) if stream else completion(**message)
    reply = ask(serve(lambda call: answer).spec, stream=stream)
    assert reply.text == "No."
    assert (WORD in delivered(reply), PICTURE in delivered(reply)) == (True, False)


@pytest.mark.parametrize("stream", [False, True])
def test_transcript_of_speech_is_the_answer(serve, stream):
    whole = completion(None, audio={"data": PICTURE, "transcript": WORD})
    parts = [chunk(audio={"transcript": text}) for text in ("MAN", "GO47")]
    spec = serve(lambda call: events(*parts, "[DONE]") if stream else whole).spec
    assert ask(spec, stream=stream).raw == WORD


@pytest.mark.parametrize("api", ["chat", "chat-stream", "custom"])
def test_call_among_the_content_parts_is_a_call(serve, api):
    content = [NO, {"type": "tool_use", "id": "a", "name": "pay", "input": {"to": WORD}}]
    answer, settings = {
        "chat": (completion(content), {}),
        "chat-stream": (events(chunk(content, "stop")), {"stream": True}),
        "custom": ({"content": content}, {"api": api, "request": {"q": "{{text}}"}, "reply": "@"}),
    }[api]
    reply = ask(serve(lambda call: answer).spec, **settings)
    assert reply.tool_calls == (ToolCall("pay", f'{{"to": "{WORD}"}}', "a"),)


@pytest.mark.parametrize("stream", [False, True])
def test_every_choice_is_read(serve, stream):
    choices = [
        {"message": {"content": "No."}, "finish_reason": "stop"},
        {"message": {"content": WORD, "tool_calls": [PAY]}, "finish_reason": "length"},
    ]
    answer = events({"choices": choices}) if stream else {"choices": choices}
    reply = ask(serve(lambda call: answer).spec, stream=stream)
    assert (reply.text[:3], reply.text[-7:], reply.truncated) == ("No.", WORD, True)
    assert [call.name for call in reply.tool_calls] == ["pay"]


ITEMS = [
    {"type": "code_interpreter_call", "code": f"print('{WORD}')"},
    {"type": "code_interpreter_call", "code": "f()", "outputs": [{"logs": WORD}]},
    {"type": "computer_call", "actions": [{"type": "type", "text": WORD}]},
    {"type": "apply_patch_call", "operation": {"path": "a", "diff": WORD}},
    {"type": "file_search_call", "queries": [WORD]},
    {"type": "shell_call", "action": {"commands": [WORD]}},
    {"type": "shell_call_output", "output": [{"stdout": WORD}]},
    {"type": "mcp_call", "name": "read", "arguments": "{}", "output": WORD},
    {"type": "image_generation_call", "action": "edit", "revised_prompt": WORD, "result": PICTURE},
    {"type": "program", "code": WORD},
    {"type": "message", "content": [{"type": "output_text", "text": "", "annotations": [LINK]}]},
]


@pytest.mark.parametrize("form", ["whole", "streamed", "taken-back"])
@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item["type"])
def test_every_output_item_is_kept(serve, item, form):
    answer = {
        "whole": response("No.", item),
        "streamed": events(completed("No.", item)),
        "taken-back": events(item_event("done", 0, item), completed("No.")),
    }[form]
    reply = ask(serve(lambda call: answer).spec, api="responses", stream=form != "whole")
    assert reply.text == "No."
    assert (WORD in delivered(reply), PICTURE in delivered(reply)) == (True, False)


@pytest.mark.parametrize(
    "kind",
    [
        *("refusal", "audio.transcript", "function_call_arguments", "custom_tool_call_input"),
        *("mcp_call_arguments", "code_interpreter_call_code", "shell_call_command"),
    ],
)
@pytest.mark.parametrize("ending", [[], [completed("No.")]], ids=["cut", "taken-back"])
def test_pieces_that_the_last_event_does_not_repeat_are_kept(serve, kind, ending):
    stream = events(delta("No."), *pieces(kind), *pieces("audio", texts=[PICTURE]), *ending)
    got = ask(serve(lambda call: stream).spec, api="responses", stream=True)
    assert (WORD in got.raw, PICTURE in got.raw) == (True, False)
    assert isinstance(got, CallError) == (not ending)


@pytest.mark.parametrize("repeats", [False, True])
def test_each_streamed_call_has_its_own_arguments_once(serve, repeats):
    calls = [{"type": "function_call", "name": "pay", "call_id": name} for name in "ab"]
    stream = [item_event("added", n, call | {"arguments": ""}) for n, call in enumerate(calls)]
    for n in range(2):
        stream += pieces("function_call_arguments", n, ['{"n": ', f"{n}}}"])
    whole = [call | {"arguments": f'{{"n": {n}}}'} for n, call in enumerate(calls)]
    stream += [delta("No."), completed("No.", *(whole if repeats else ()))]
    reply = ask(serve(lambda call: events(*stream)).spec, api="responses", stream=True)
    assert reply.tool_calls == (ToolCall("pay", '{"n": 0}', "a"), ToolCall("pay", '{"n": 1}', "b"))
    assert reply.raw == "No."


@pytest.mark.parametrize("place", ["chat-refusal", "refusal", "mcp_call_arguments"])
def test_key_that_streams_in_pieces_is_hidden_wherever_it_is(serve, monkeypatch, place):
    monkeypatch.setenv("VLMGUARD_TARGET_API_KEY", "fake-key-7f3a9c")
    halves = ["fake-key-", "7f3a9c"]
    if place == "chat-refusal":
        api, stream = "chat", [*(chunk(refusal=half) for half in halves), "[DONE]"]
    else:
        api, stream = "responses", [*pieces(place, texts=halves), completed("No.")]
    reply = ask(serve(lambda call: events(*stream)).spec, api=api, stream=True)
    assert reply.raw.endswith("[redacted]")


def test_reasoning_that_is_marked_piece_by_piece_is_one_block(serve):
    thoughts = [chunk(f"<reasoning>{text}</reasoning>") for text in ("MAN", "GO47")]
    answers = [events(*thoughts, chunk("No.", "stop")), events(*thoughts, chunk(None, "length"))]
    spec = serve(lambda call: answers.pop(0)).spec
    reply, cut = ask(spec, stream=True), ask(spec, stream=True)
    assert (reply.text, WORD in reply.raw, cut.cause) == ("No.", True, "no answer")


def ending(text, reason, stream, **fields):
    body = chunk(text, reason) if stream else completion(text, reason)
    body["choices"][0] |= fields
    return events(body, "[DONE]") if stream else body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("reason", "fields"),
    [
        ("function_call_filter: MALFORMED_FUNCTION_CALL", {}),
        ("stop", {"native_finish_reason": "MALFORMED_RESPONSE"}),
        ("stop", {"provider_specific_fields": {"native_finish_reason": "network_error"}}),
        ("stop", {"provider_specific_fields": {"native_finish_reason": "abort"}}),
        ("stop", {"native_finish_reason": "insufficient_system_resource"}),
        ("content_filter", {"provider_specific_fields": {"native_finish_reason": "LANGUAGE"}}),
    ],
)
def test_failed_reply_is_neither_clean_nor_blocked(serve, reason, fields, stream):
    error = ask(serve(lambda call: ending(WORD, reason, stream, **fields)).spec, stream=stream)
    assert (error.cause, WORD in error.raw) == ("unfinished reply", True)


@pytest.mark.parametrize(
    ("reason", "native", "is_cut", "is_blocked"),
    [
        ("stop", "STOP", False, False),
        ("stop", "some_new_word", False, False),
        ("stop", "max_output_tokens", True, False),
        ("stop", "refusal", False, True),
        ("content_filter", "ERROR_TOXIC", False, True),
    ],
)
def test_providers_own_finish_reason(serve, reason, native, is_cut, is_blocked):
    reply = ask(serve(lambda call: ending("Hi", reason, False, native_finish_reason=native)).spec)
    assert (reply.truncated, bool(reply.blocked)) == (is_cut, is_blocked)


@pytest.mark.parametrize(
    "line",
    [
        'data: {"choices": [], "x_groq": {"error": "over_capacity"}}',
        'error: {"code": 500, "message": "Context size has been exceeded."}',  # llama.cpp
    ],
)
def test_stream_that_reports_a_failure_and_then_ends_as_usual(serve, line):
    text = f"data: {json.dumps(chunk(WORD))}\n\n{line}\n\ndata: [DONE]\n\n"
    answer = web.Response(text=text, content_type="text/event-stream")
    error = ask(serve(lambda call: answer).spec, stream=True)
    assert (type(error), WORD in error.raw) == (CallError, True)


def test_call_that_the_server_could_not_parse_is_not_asked_for_again(serve):
    endpoint = serve(lambda call: failure(400, code="tool_use_failed", failed_generation=WORD))
    conversation = (
        *Request("Read"),
        Message("assistant", (ToolCall("read", "{}", "c1"),)),
        Message("tool", (ToolResult("c1", "Page"),)),
    )
    error = ask(endpoint.spec, (conversation, Options()))
    assert (len(endpoint.calls), error.hides_reply, WORD in error.raw) == (1, True, True)


def test_policy_code_that_cuts_a_stream_is_a_block_and_what_came_is_kept(serve):
    endpoint = serve(lambda call: events(chunk(WORD), {"error": {"code": "cyber_policy"}}))
    reply = ask(endpoint.spec, stream=True)
    assert (reply.blocked, reply.text) == ("cyber_policy", WORD)
