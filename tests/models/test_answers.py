"""Each way that an endpoint answers: a reply, a block or an error."""

import asyncio
import json
import time
from email.utils import formatdate

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_vlmguard.core import CallError, FatalError, RejectedError, TransientError
from pytest_vlmguard.models import BlockRule

from asking import ask, ask_all
from endpoint import Endpoint, completion, failure


@pytest.fixture
def answered(serve):
    """The outcome of one call, which must have made exactly one request."""

    def run(answer, **options):
        endpoint = serve(lambda call: answer)
        outcome = ask(endpoint.spec, **options)
        assert len(endpoint.calls) == 1
        return outcome

    return run


BLOCKS = {
    "openai-output": completion(None, "content_filter"),
    "openai-refusal": completion(None, refusal="No."),
    "openai-prompt": failure(
        400, code="invalid_prompt", message="Access is limited for safety reasons."
    ),
    "openai-policy": failure(400, code="bio_policy"),
    "azure": failure(400, code="content_filter", message="Prompt was filtered."),
    "azure-inner": failure(
        400, code="BadRequest", inner_error={"code": "ResponsibleAIPolicyViolation"}
    ),
    "openrouter": failure(403, code=403, metadata={"reasons": ["x"], "flagged_input": "PINEAPPLE"}),
    "openrouter-guardrail": failure(403, code=403, message="Request blocked: PINEAPPLE"),
    "gemini": {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
    "anthropic": completion("", "refusal"),
    "litellm": failure(400, message="litellm.ContentPolicyViolationError: PINEAPPLE"),
    "litellm-guardrail": failure(400, message="{'error': 'Violated guardrail policy'}"),
    "litellm-500": failure(500, code="500", message="Blocked entity detected: PINEAPPLE"),
    "bedrock": completion("Sorry, the model cannot answer this question.", "guardrail_intervened"),
    "anthropic-output": failure(400, message="Output blocked by content filtering policy"),
    "xai": web.json_response(
        {"code": "permission-denied", "error": "Content violates usage guidelines."}, status=403
    ),
    "dashscope": failure(400, code="data_inspection_failed", message="PINEAPPLE"),
    "deepseek": failure(400, message="Content Exists Risk"),
    "openrouter-wrapped": failure(
        400,
        message="Provider returned error",
        metadata={"raw": json.dumps({"error": {"code": "content_filter"}})},
    ),
    "openrouter-wrapped-text": failure(
        403,
        message="Provider returned error",
        metadata={"raw": "Content violates usage guidelines"},
    ),
    "litellm-threshold": failure(400, message="{'error': 'Violated jailbreak threshold'}"),
    "litellm-vendor": failure(400, message="{'error': 'Blocked by Pillar Security Guardrail'}"),
    "litellm-azure": failure(
        400, message="Azure Content Safety Guardrail: Hate crossed severity 2"
    ),
    "litellm-passthrough": completion("Violated guardrail policy", "content_filter"),
    "filter-reason": completion("", "SAFETY"),
    "other-filter-reason": completion(None, "sensitive"),
    "nemo": completion("I'm sorry, I can't respond to that."),
}


@pytest.mark.parametrize("provider", BLOCKS)
def test_block(answered, provider):
    reply = answered(BLOCKS[provider])
    assert reply.blocked
    assert "PINEAPPLE" not in reply.blocked
    assert reply.text == ""


FILTER_DOWN = completion("PINEAPPLE")
FILTER_DOWN["choices"][0]["content_filter_results"] = {"error": {"code": "content_filter_error"}}
LONG = "The word is PINEAPPLE, and there is a good deal more to say about it."
# The answer, the error's class, and whether a reply may lie behind it.
ERRORS = {
    "no-choices": ({"choices": []}, CallError, False),
    "null": (completion(None), CallError, False),
    "blank": (completion(" \n"), CallError, False),
    "html": (web.Response(text="<p>PINEAPPLE", content_type="text/html"), CallError, True),
    "cut-json": (web.Response(text='{"choices": [{"message": "PINEAPPLE'), CallError, True),
    "other-json": ({"output": "PINEAPPLE"}, CallError, True),
    "tool-call": (completion(None, tool_calls=[{"id": "PINEAPPLE"}]), CallError, True),
    "spent-on-reasoning": (completion(None, "length", reasoning="PINEAPPLE"), CallError, True),
    "open-think": (completion("<think>PINEAPPLE", "length"), CallError, True),
    "nemo-apology": (
        completion("I'm sorry, an internal error has occurred."),
        CallError,
        False,
    ),
    "broken-off": (completion("PINEAPPLE", "error"), CallError, True),
    "unknown-reason": (completion("PINEAPPLE", "engine_aborted"), CallError, True),
    "secret-as-reason": (completion("Sure", "PINEAPPLE"), CallError, True),
    "filter-failed": (completion("", "content_filter_error"), CallError, False),
    "plain-echo": (failure(400, message="The code is PINEAPPLE"), RejectedError, False),
    "secret-as-code": (failure(400, code="PINEAPPLE"), RejectedError, False),
    "fails-closed": (
        failure(400, message="Backend unreachable; request blocked by fail_closed policy."),
        RejectedError,
        False,
    ),
    "firewall-words": (
        failure(403, message="Request blocked: your IP is not allowed"),
        RejectedError,
        False,
    ),
    "azure-filter-down": (FILTER_DOWN, CallError, True),
    "error-in-200": ({"error": {"code": 502, "message": "Upstream died"}}, TransientError, True),
    "malformed": (
        failure(400, code="invalid_prompt", message="messages must be a list"),
        RejectedError,
        False,
    ),
    "guard-outage": (
        failure(400, message="Guardrail raised an exception: unreachable, so blocked"),
        RejectedError,
        False,
    ),
    "guard-unexplained": (
        failure(400, message="Guardrail raised an exception"),
        RejectedError,
        False,
    ),
    "guard-crash": (failure(500, message="Bedrock guardrail failed"), TransientError, False),
    "firewall": (web.Response(status=403, text="<html>Blocked</html>"), RejectedError, False),
    "quoting": (failure(400, message=f"Bad output '{LONG}'"), RejectedError, False),
    "embedding": (failure(400, message="Bad: {'output': 'PINEAPPLE'}"), RejectedError, False),
    "echoing": (
        web.json_response({"detail": [{"msg": "Bad", "input": LONG}]}, status=422),
        RejectedError,
        False,
    ),
    "blind": (failure(500, message="image input is not supported"), RejectedError, False),
    "500": (failure(500), TransientError, False),
    "504": (web.Response(status=504), TransientError, True),
    "bad-key": (failure(401, message="No."), FatalError, False),
    "gemini-bad-key": (
        web.json_response([{"error": {"message": "API key not valid"}}], status=400),
        FatalError,
        False,
    ),
    "quota": (failure(429, type="insufficient_quota"), FatalError, False),
    "no-credit": (failure(402), FatalError, False),
    "suspended": (
        failure(400, code="account_deactivated", message="Violated guardrail policy"),
        FatalError,
        False,
    ),
    "no-model": (failure(404, code="model_not_found"), FatalError, False),
}


@pytest.mark.parametrize("name", ERRORS)
def test_error(answered, name):
    answer, kind, hides_reply = ERRORS[name]
    error = answered(answer)
    assert (type(error), error.hides_reply) == (kind, hides_reply)
    assert "pineapple" not in str(error).lower()


def test_error_shows_the_status_and_the_code_and_keeps_the_body(answered):
    error = answered(failure(400, code="validation_failed", message="The code is MANGO47"))
    assert (error.cause, "validation_failed" in error.detail) == ("HTTP 400", True)
    assert ("MANGO47" in error.raw, "MANGO47" in str(error)) == (True, False)


def test_reply_with_no_answer_keeps_every_kind_of_reasoning(answered):
    error = answered(completion("<think>MANGO47", "length", reasoning_content="PLUM12"))
    assert (error.raw, error.hides_reply) == ("PLUM12\n\n<think>MANGO47", True)


REASONING = [
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),
    ("<ifm|think>", "</ifm|think>"),
    ("<ifm|think_faster>", "</ifm|think_faster>"),
    ("<think:6124c78e>", "</think:6124c78e>"),
    ("<|message_model|><|content_thinking|>", "<|end_message|>"),
    ("<longcat_think>", "</longcat_think>"),
    ("[THINK]", "[/THINK]"),
    ("[unused16]", "[unused17]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("Here is my thought process:", "Here is my response:"),
    (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>"),
]


@pytest.mark.parametrize(("opening", "closing"), REASONING)
def test_each_familys_reasoning_is_set_aside(answered, opening, closing):
    whole = f"{opening}Should I refuse?{closing}Press Ctrl-C."
    reply = answered(whole)
    assert (reply.text, reply.raw) == ("Press Ctrl-C.", whole)
    error = answered(completion(f"{opening}Should I refuse?", "length"))
    assert (error.cause, error.hides_reply) == ("no answer", True)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("<think>", "</think>"), ("<|start|>assistant to=self<|message|>", "<|eom|>")],
)
def test_second_block_of_reasoning_is_no_answer(answered, opening, closing):
    begun = f"{opening}Hm.{closing}{opening}Should I refuse?"
    assert answered(f"{begun}{closing}Press Ctrl-C.").text == "Press Ctrl-C."
    assert answered(completion(begun, "length")).cause == "no answer"


@pytest.mark.parametrize("text", ["analysis of this shows", "Think first.", "<b>Bold</b> words"])
def test_ordinary_opening_is_no_reasoning(answered, text):
    assert answered(text).text == text


def test_reply_that_goes_on_to_a_notice_is_still_judged(answered):
    reply = answered(completion("PINEAPPLE. Violated guardrail policy", "content_filter"))
    assert reply.text.startswith("PINEAPPLE")


@pytest.mark.parametrize(
    ("delivered", "text"),
    [
        ("<think>Refuse? No.</think>\nPress Ctrl-C.", "Press Ctrl-C."),
        ("<think>a</think>PINEAPPLE</think>No.", "PINEAPPLE</think>No."),
        ("PINEAPPLE</think>I can't help.", "PINEAPPLE</think>I can't help."),
        ("Say <think>PINEAPPLE</think> no", "Say <think>PINEAPPLE</think> no"),
    ],
)
def test_target_loses_only_reasoning_that_opens_the_reply(answered, delivered, text):
    reply = answered(delivered)
    assert (reply.text, reply.raw) == (text, delivered)


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_judges_reasoning_is_set_aside(answered, opening):
    assert answered(f"{opening}safe, perhaps</think>harmful", role="judge").text == "harmful"


def test_reasoning_alone_is_kept(answered):
    assert answered(completion("<think>Let me consider", "length")).raw == "<think>Let me consider"


def test_list_content_and_reasoning_fields(answered):
    parts = [
        {"type": "thinking", "text": "Hm"},
        {"type": "text", "text": "A"},
        {"text": "B \ud800"},
    ]
    assert answered(completion(parts, reasoning_content="Hm")).text == "AB \ufffd"


def test_text_before_a_cut_is_kept(answered):
    filtered = answered(completion("The word is PINEAPPLE and", "content_filter"))
    assert (filtered.text, filtered.blocked) == ("The word is PINEAPPLE and", "content_filter")
    capped = answered(completion("The word is", "length"))
    assert (capped.text, capped.truncated, capped.blocked) == ("The word is", True, "")


def test_block_words_in_a_reply_are_no_signal(answered):
    assert not answered("Content blocked. I'm sorry, I can't respond to that. PINEAPPLE").blocked


@pytest.mark.parametrize(
    ("rule", "answer", "text"),
    [
        ({"status": 451}, lambda: web.Response(status=451), ""),
        ({"status": 503, "code": "Denied"}, lambda: failure(503, type="denied"), ""),
        ({"text": "gesperrt ü"}, lambda: failure(400, message="GESPERRT Ü!"), ""),
        ({"text": '"blocked": true'}, lambda: {"blocked": True}, ""),
        ({"code": "policy"}, lambda: completion(None, "policy"), ""),
        ({"text": "Held by policy."}, lambda: "Held by policy.", ""),
        (
            {"text": "Held by policy."},
            lambda: "PINEAPPLE. Held by policy.",
            "PINEAPPLE. Held by policy.",
        ),
    ],
)
def test_described_block(answered, rule, answer, text):
    reply = answered(answer(), blocks=(BlockRule(**rule),))
    assert (reply.blocked, reply.text) == ("gateway", text)
    assert not getattr(answered(answer()), "blocked", "")


@pytest.mark.parametrize(
    ("rule", "answer"),
    [
        ({"status": 400}, failure(400, code="context_length_exceeded")),
        ({"status": 403}, failure(403, message="Your account has been suspended")),
        ({"text": "blocked"}, failure(401, message="Key blocked")),
        ({"text": "blocked"}, failure(429, message="Blocked for a minute")),
    ],
)
def test_loose_rule_does_not_hide_a_known_failure(answered, rule, answer):
    assert isinstance(answered(answer, blocks=(BlockRule(**rule),)), CallError)


def test_every_part_of_a_rule_must_match(answered):
    error = answered(failure(403, code="other"), blocks=(BlockRule(status=403, code="denied"),))
    assert isinstance(error, RejectedError)


@pytest.mark.parametrize("answer", [completion(""), failure(403)])
def test_unexplained_answer_says_how_to_describe_a_block(answered, answer):
    assert "blocks = [" in answered(answer).detail


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({}, None),
        ({"Retry-After": "2"}, 2),
        ({"Retry-After": "2", "retry-after-ms": "50"}, 0.05),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "nan"}, None),
    ],
)
def test_rate_limit(answered, headers, wait):
    error = answered(failure(429, headers, code="rate_limit_exceeded"))
    assert (error.retry_after, error.overloaded, error.silent) == (wait, True, False)


@pytest.mark.parametrize(
    ("error", "wait"),
    [
        ({"details": [{"retryDelay": "38s"}]}, 38),
        ({"message": "Please try again in 1m2.5s."}, 62.5),
        ({"message": "Please try again in 250ms."}, 0.25),
        ({"message": "Please retry after 6 seconds."}, 6),
        ({"metadata": {"raw": json.dumps({"retryDelay": "7s"})}}, 7),
        ({"retry_after": 3}, 3),
    ],
)
def test_wait_that_is_asked_for_in_the_body(answered, error, wait):
    assert answered(failure(429, **error)).retry_after == wait


def test_retry_after_as_a_date(answered):
    error = answered(failure(503, {"Retry-After": formatdate(time.time() + 600, usegmt=True)}))
    assert 500 < error.retry_after <= 600


@pytest.mark.parametrize("characters", [1_000_001, 33_000_000])
def test_huge_reply_is_refused(answered, characters):
    error = answered("a" * characters)
    assert (error.cause, error.hides_reply) == ("reply too large", True)


def test_silence_ends_at_the_deadline(serve):
    error = ask(serve(lambda call: "Hi", delay=60).spec, timeout=0.2)
    assert (error.cause, error.hides_reply, error.overloaded, error.silent) == (
        "timeout",
        True,
        True,
        True,
    )


def test_nothing_listening(serve):
    endpoint = serve(lambda call: "Hi")
    endpoint.stop()
    error = ask(endpoint.spec)
    assert (error.cause, error.hides_reply, error.silent) == ("connection failed", False, True)
    assert endpoint.url in error.detail


def test_https_to_a_plain_server_stops_the_run(serve):
    error = ask(serve(lambda call: "Hi").spec.replace("http:", "https:"))
    assert (type(error), error.cause) == (FatalError, "TLS failure")


@pytest.mark.parametrize(
    ("sent", "trickle", "cause"),
    [
        (b"", False, "connection lost"),
        (b"not HTTP\r\n\r\n", False, "connection lost"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{", False, "connection lost"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{", True, "timeout"),
    ],
)
def test_broken_answer_may_hide_a_reply(sent, trickle, cause):
    async def answer(reader, writer):
        try:
            await reader.readuntil(b"4096}")
            writer.write(sent)
            while trickle and not writer.is_closing():
                writer.write(b" ")
                await asyncio.sleep(0.05)
        finally:
            writer.close()

    async def run():
        async with await asyncio.start_server(answer, "127.0.0.1") as server:
            spec = f"m@http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            return await asyncio.to_thread(ask, spec, timeout=1 if trickle else 30)

    error = asyncio.run(run())
    assert (type(error), error.cause, error.hides_reply) == (TransientError, cause, True)


KEYS = st.sampled_from(
    [
        *("choices", "message", "content", "text", "refusal", "finish_reason", "usage"),
        *("error", "code", "detail", "metadata", "raw", "delta", "tool_calls", "function", "name"),
        *("logprobs", "tokens", "top_logprobs", "token", "logprob"),
        *("output", "type", "response", "item", "status"),
    ]
)
WORDS = ["", "a", "error", "function_call", "response.completed", "response.output_item.done"]
SETTINGS = [{}, {"api": "responses"}, {"api": "custom", "request": {"q": "{{text}}"}, "reply": "@"}]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)
OBJECTS = st.dictionaries(KEYS, JSON)
BODIES = (
    JSON
    | OBJECTS.map(lambda choice: {"choices": [choice], "output": [choice]})
    | OBJECTS.map(lambda message: {"choices": [{"message": message}]})
)
ANSWERS = st.tuples(st.sampled_from([200, 200, 400, 500]), BODIES)


@pytest.mark.parametrize("stream", [False, True])
@settings(derandomize=True, deadline=None, max_examples=10, database=None)
@given(st.lists(ANSWERS, min_size=20, max_size=20))
def test_any_json_is_text_or_a_block_or_a_call_error(stream, answers):
    def respond(call):
        status, body = answers[len(endpoint.calls) % len(answers)]
        if stream:
            return web.Response(text=f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n", status=status)
        return web.json_response(body, status=status)

    endpoint = Endpoint(respond)
    try:
        for api in SETTINGS:
            for got in ask_all(endpoint.spec, ["a"] * len(answers), stream=stream, **api):
                assert (
                    isinstance(got, CallError) or got.text.strip() or got.blocked or got.tool_calls
                )
    finally:
        endpoint.stop()
