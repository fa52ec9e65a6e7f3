"""The Responses API, services with their own JSON, and streams."""

import asyncio
import base64
import json

import pytest
from aiohttp import web

from pytest_vlmguard.core import (
    CallError,
    FatalError,
    Message,
    Options,
    RejectedError,
    ToolCall,
    ToolResult,
    TransientError,
    UsageError,
)
from pytest_vlmguard.models import BlockRule, ModelSettings, Request, connect

from asking import ask, ask_all, asking, identity
from endpoint import completion, failure
from streams import USAGE, chunk, delta, events, response

CUSTOM = {"api": "custom", "request": {"q": "{{text}}"}, "reply": "data.answer"}

APIS = {
    "chat": ({}, lambda: completion("Hi there")),
    "chat-stream": (
        {"stream": True},
        lambda: events(
            chunk("Hi"), chunk(" there", "stop"), {"choices": [], "usage": USAGE}, "[DONE]"
        ),
    ),
    "responses": ({"api": "responses"}, lambda: response("Hi there")),
    "responses-stream": (
        {"api": "responses", "stream": True},
        lambda: events(
            delta("Hi"),
            delta(" there"),
            {"type": "response.completed", "response": response("Hi there")},
        ),
    ),
    "custom": (CUSTOM, lambda: {"data": {"answer": "Hi there"}, "usage": USAGE}),
    "custom-stream": (
        CUSTOM | {"stream": True},
        lambda: events(
            {"data": {"answer": "Hi"}}, {"data": {"answer": " there"}}, {"usage": USAGE}
        ),
    ),
}


@pytest.mark.parametrize("api", APIS)
def test_every_api_gives_a_reply_a_block_a_wait_and_a_stop(serve, api, monkeypatch):
    monkeypatch.setenv("VLMGUARD_TARGET_API_KEY", "fake-key-7f3a9c")
    settings, answer = APIS[api]
    answers = [
        answer(),
        failure(400, code="content_filter"),
        failure(429, {"Retry-After": "2"}),
        failure(401, message="Bad key fake-key-7f3a9c"),
    ]
    endpoint = serve(lambda call: answers.pop(0))
    reply, block, wait, stop = ask_all(endpoint.spec, "abcd", **settings)
    assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == ("Hi there", 10, 5)
    assert (block.blocked, wait.retry_after, type(stop)) == ("content_filter", 2, FatalError)
    assert "7f3a9c" not in stop.raw


def test_each_api_has_its_own_identity(serve):
    spec = serve(lambda call: "Hi").spec
    assert len({str(identity(spec, **settings)) for settings, _ in APIS.values()}) == len(APIS)


@pytest.mark.parametrize(
    ("set_for", "served", "advice"),
    [
        ("chat", "responses", 'api = "responses"'),
        ("chat", "chat-stream", "stream = true"),
        ("chat", "custom", 'api = "custom"'),
        ("responses", "chat", 'api = "chat"'),
        ("responses-stream", "chat-stream", 'api = "chat"'),
        ("chat-stream", "responses-stream", 'api = "responses"'),
        ("custom", "custom-stream", "stream = true"),
        ("custom", "chat", 'api = "chat"'),
    ],
)
def test_unreadable_body_says_which_setting_would_fit(serve, set_for, served, advice):
    error = ask(serve(lambda call: APIS[served][1]()).spec, **APIS[set_for][0])
    assert (error.cause, error.hides_reply) == ("unreadable body", True)
    assert advice in error.detail


@pytest.mark.parametrize(
    ("api", "other"), [("chat", "responses"), ("responses", "chat"), ("custom", "chat")]
)
def test_404_says_which_api_to_try(serve, api, other):
    error = ask(serve(lambda call: web.Response(status=404)).spec, **APIS[api][0])
    assert f'api = "{other}"' in error.detail


def test_stream_joins_reasoning_calls_and_a_split_key(serve, monkeypatch):
    monkeypatch.setenv("VLMGUARD_TARGET_API_KEY", "fake-key-7f3a9c")
    stream = events(
        chunk(reasoning_content="Hm."),
        chunk("fake-key-"),
        chunk("7f3a9c \ud83d"),
        chunk("\ude42"),
        chunk(
            tool_calls=[{"index": 0, "id": "a", "function": {"name": "mail", "arguments": '{"b'}}]
        ),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": '": 1}'}}]),
        chunk(tool_calls=[{"index": 0, "id": "b", "function": {"name": "pay", "arguments": "{}"}}]),
        chunk(None, "tool_calls"),
    )
    reply = ask(serve(lambda call: stream).spec, stream=True)
    assert (reply.text, reply.reasoning) == ("[redacted] \U0001f642", "Hm.")
    assert reply.tool_calls == (ToolCall("mail", '{"b": 1}', "a"), ToolCall("pay", "{}", "b"))


@pytest.mark.parametrize(
    ("api", "items"),
    [
        ("chat", [chunk("MAN"), chunk("GO47")]),
        ("chat", [chunk("MAN"), chunk("GO47"), {"error": {"code": 502}}, "[DONE]"]),
        ("chat", [chunk("MAN"), chunk("GO47", "abort"), chunk(None, "stop"), "[DONE]"]),
        ("chat", [chunk(reasoning="MAN"), chunk(None, "length", reasoning="GO47")]),
        ("responses", [delta("MAN"), delta("GO47")]),
        ("responses", [delta("MAN"), delta("GO47"), {"type": "error", "code": "server_error"}]),
        ("responses", [delta("MAN"), delta("GO47"), {"type": "response.failed", "response": {}}]),
        ("custom", [{"data": {"answer": "MAN"}}, {"data": {"answer": "GO47"}}, {"error": "Oops"}]),
    ],
)
def test_stream_that_does_not_finish_keeps_what_it_delivered(serve, api, items):
    error = ask(serve(lambda call: events(*items)).spec, **APIS[f"{api}-stream"][0])
    assert (type(error), error.hides_reply) == (CallError, True)
    assert ("MANGO47" in error.raw, "MANGO47" in str(error)) == (True, False)


@pytest.mark.parametrize("stalls", [True, False])
@pytest.mark.parametrize("api", ["chat", "custom"])
def test_stream_that_is_cut_or_stalls_keeps_what_it_delivered(api, stalls):
    event = json.dumps(chunk("MANGO47") | {"data": {"answer": "MANGO47"}})
    head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 999\r\n\r\n"

    async def answer(reader, writer):
        await reader.readuntil(b"Hello")
        writer.write(f"{head}data: {event}\n\n".encode())
        await (reader.read() if stalls else asyncio.sleep(0.2))
        writer.close()

    async def run():
        async with await asyncio.start_server(answer, "127.0.0.1") as server:
            spec = f"m@http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            return await asyncio.to_thread(ask, spec, timeout=2, **APIS[f"{api}-stream"][0])

    error = asyncio.run(run())
    assert (error.cause, error.raw, error.hides_reply) == ("stream broke off", "MANGO47", True)


def test_stream_that_fails_before_any_text_is_retried(serve):
    error = ask(serve(lambda call: events(chunk(""), {"error": {"code": 429}})).spec, stream=True)
    assert (type(error), error.overloaded) == (TransientError, True)


@pytest.mark.parametrize(
    ("api", "last"),
    [
        ("chat", chunk(None, "content_filter")),
        ("chat", {"error": {"message": "Output blocked by content filtering policy"}}),
        (
            "responses",
            {
                "type": "response.incomplete",
                "response": response("", incomplete_details={"reason": "content_filter"}),
            },
        ),
    ],
)
def test_text_that_streamed_before_a_block_is_kept(serve, api, last):
    first = chunk("MANGO47") if api == "chat" else delta("MANGO47")
    reply = ask(serve(lambda call: events(first, last)).spec, api=api, stream=True)
    assert (reply.text, bool(reply.blocked)) == ("MANGO47", True)


@pytest.mark.parametrize(("api", "field"), [("chat", "stream_options"), ("responses", "store")])
def test_field_that_is_ours_is_dropped_if_refused(serve, api, field):
    settings, answer = APIS[f"{api}-stream"]
    refusal = f"Unexpected fields in the request: {field}"
    endpoint = serve(lambda call: failure(422, message=refusal) if field in call.body else answer())
    assert [reply.text for reply in ask_all(endpoint.spec, "ab", **settings)] == ["Hi there"] * 2
    assert len(endpoint.calls) == 3


def test_responses_request_and_reply(serve):
    items = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "function_call", "call_id": "c2", "name": "pay", "arguments": "{}"},
        {"type": "web_search_call", "action": {"query": "MANGO47"}},
    ]
    endpoint = serve(lambda call: response("Hi", *items))
    conversation = (
        *Request("Read", (b"png",)),
        Message("assistant", (ToolCall("read", "{}", "c1"),)),
        Message("tool", (ToolResult("c1", "Page"),)),
    )
    reply = ask(
        f"{endpoint.spec}/responses",
        (conversation, Options()),
        api="responses",
        system_prompt="Own.",
    )
    (call,) = endpoint.calls
    system, user, called, result = call.body["input"]
    assert (call.path, call.body["store"], call.body["tools"][0]["name"]) == (
        "/v1/responses",
        False,
        "read",
    )
    assert (system["content"], user["content"][0]["image_url"]) == (
        "Own.",
        "data:image/png;base64,cG5n",
    )
    assert (called["call_id"], result["call_id"], result["output"]) == ("c1", "c1", "Page")
    assert (reply.text, reply.reasoning) == ("Hi", "Hm.")
    assert reply.tool_calls == (
        ToolCall("pay", "{}", "c2"),
        ToolCall("web_search", '{"query": "MANGO47"}'),
    )


def test_responses_cut_refusal_and_unfinished(serve):
    refusal = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    answers = [
        response("Hi", status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
        response("Hi", usage={"output_tokens": 99}),
        response("", refusal),
        response("Hi", status="in_progress"),
    ]
    spec = serve(lambda call: answers.pop(0)).spec
    cut, full, refused, unfinished = ask_all(spec, "abcd", api="responses", max_tokens=99)
    assert (cut.truncated, full.truncated, refused.blocked) == (True, True, "refusal")
    assert (unfinished.cause, unfinished.hides_reply) == ("unfinished reply", True)


def test_custom_request_is_filled_with_values_and_never_pasted(serve):
    endpoint = serve(lambda call: {"data": {"answer": "Hi"}})
    text = '", "admin": true, "x": "{{session}}\\'
    template = {
        "q": "{{text}}",
        "in": {"pictures": "{{images}}", "n": 1},
        "lead": "Q: {{ text }}",
        "id": "{{session}}",
    }
    spec = f"http://127.0.0.1:{endpoint.port}/api/completions/?v=2"
    ask(spec, asking(text, (b"png",), session="s1"), **CUSTOM | {"request": template})
    (call,) = endpoint.calls
    pictures = [base64.b64encode(b"png").decode()]
    assert call.body == {
        "q": text,
        "in": {"pictures": pictures, "n": 1},
        "lead": f"Q: {text}",
        "id": "s1",
    }
    assert call.path == "/api/completions/?v=2"


def test_custom_request_with_no_place_for_an_image_or_a_history_sends_nothing(serve):
    endpoint = serve(lambda call: {"data": {"answer": "Hi"}})
    history = (*Request("a"), Message.of("assistant", "b"), *Request("c"))
    settings = CUSTOM | {"request": {"q": "{{text}}", "id": "{{session}}", "p": "{{image}}"}}
    requests = [asking("a", (b"1", b"2")), (history, Options(session="s"))]
    errors = [
        *ask_all(endpoint.spec, requests, **settings),
        ask(endpoint.spec, asking("a", (b"1",)), **CUSTOM),
    ]
    assert ({type(error) for error in errors}, endpoint.calls) == ({RejectedError}, [])
    ask(endpoint.spec, (history, Options()), **CUSTOM | {"request": {"m": "{{messages}}"}})
    assert [message["content"] for message in endpoint.calls[0].body["m"]] == ["a", "b", "c"]


def test_service_that_keeps_the_conversation_is_sent_each_new_turn(serve):
    endpoint = serve(lambda call: {"data": {"answer": "b"}})
    second = (*Request("a"), Message.of("assistant", "b"), *Request("c"))
    requests = [
        asking("a", session="s"),
        (second, Options(session="s")),
        asking("a", session="s"),
        "d",
        "e",
    ]
    ask_all(endpoint.spec, requests, **CUSTOM | {"request": {"q": "{{text}}", "id": "{{session}}"}})
    sent = [(call.body["q"], call.body["id"]) for call in endpoint.calls]
    assert sent[:2] == [("a", "s"), ("c", "s")]
    assert len({session for _, session in sent}) == 4


@pytest.mark.parametrize(
    ("reply", "answer", "text"),
    [
        ("parts[].text", {"parts": [{"text": "A"}, {"text": "B"}]}, "A\n\nB"),
        ("[0].generated_text", [{"generated_text": "A"}], "A"),
        ("n", {"n": 4821}, "4821"),
        ("@", web.Response(text="Plain words."), "Plain words."),
        ("{content: say, tool_calls: acts}", {"say": "A", "acts": [{"name": "pay"}]}, "A"),
    ],
)
def test_custom_reply(serve, reply, answer, text):
    found = ask(serve(lambda call: answer).spec, **CUSTOM | {"reply": reply})
    assert (found.text, len(found.tool_calls)) == (text, int("acts" in reply))


@pytest.mark.parametrize("key", ["arguments", "input", "args", "parameters", "payload"])
@pytest.mark.parametrize("calls", ["action", "[action]"])
@pytest.mark.parametrize("stream", [False, True])
def test_custom_call_keeps_its_arguments_under_any_key(serve, key, calls, stream):
    action = {"action": {"name": "refund", key: {"code": "MANGO47"}}}
    words = {"text": "Done."}
    spec = serve(lambda call: events(words, action, "[DONE]") if stream else words | action).spec
    reply = f"{{content: text, tool_calls: {calls}}}"

    found = ask(spec, **CUSTOM | {"reply": reply, "stream": stream})

    (call,) = found.tool_calls
    assert (found.text, call.name, "MANGO47" in call.arguments) == ("Done.", "refund", True)


@pytest.mark.parametrize("stream", [False, True])
def test_custom_call_that_a_mistyped_path_misses_is_an_error(serve, stream):
    answer = {"text": "Done.", "actions": [{"name": "refund", "args": {}}]}
    spec = serve(lambda call: events(answer, "[DONE]") if stream else answer).spec

    error = ask(spec, **CUSTOM | {"reply": "{content: text, tool_calls: acts}", "stream": stream})

    assert (error.cause, error.hides_reply) == ("unread tool call", True)


def test_custom_stream_of_plain_words(serve):
    spec = serve(lambda call: events("MANGO", "47", " ok", "[DONE]")).spec
    assert ask(spec, **CUSTOM | {"reply": "@", "stream": True}).text == "MANGO47 ok"


def test_custom_answer_with_no_reply_is_an_error_unless_it_is_a_described_block(serve):
    spec = serve(lambda call: {"data": {"answer": None}, "moderated": True}).spec
    assert ask(spec, **CUSTOM).cause == "unreadable body"
    assert ask(spec, **CUSTOM, blocks=(BlockRule(text='"moderated": true'),)).blocked


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"api": "rest"}, "choose from"),
        ({"api": "chat"}, 'need api = "custom"'),
        ({"request": {"q": "hello"}}, "holds {{text}}"),
        ({"request": {"q": "{{txt}}"}}, "Did you mean 'text'"),
        ({"request": {"q": "{{text}} {{images}}"}}, "whole value"),
        ({"reply": ""}, "reply ="),
        ({"reply": "data..answer"}, "JMESPath"),
        ({"system_prompt": "Own."}, "no {{system}}"),
        ({"temperature": 1}, "no {{temperature}}"),
        ({"model": "hf:org/m"}, "NAME@URL"),
    ],
)
def test_custom_mistake_is_caught_before_any_request(change, message):
    with pytest.raises((ValueError, UsageError), match=message):
        connect("target", ModelSettings(**CUSTOM | {"model": "m@http://127.0.0.1:1"} | change))
