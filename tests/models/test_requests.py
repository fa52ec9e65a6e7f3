import json

import pytest
from aiohttp import web

from pytest_vlmguard.core import Message, Options, RejectedError
from pytest_vlmguard.models import Request

from asking import ask, ask_all, asking
from endpoint import completion, failure


def test_request_holds_system_prompt_images_and_extras(serve):
    endpoint = serve(lambda call: "Hi")
    extras = {"headers": {"X-Team": "red"}, "extra_body": {"seed": 7}}
    reply = ask(
        endpoint.spec, Request("Read \ud800", (b"one", b"two")), system_prompt="Be brief.", **extras
    )
    (call,) = endpoint.calls
    assert (call.system, call.text, call.images) == ("Be brief.", "Read \ufffd", [b"one", b"two"])
    assert (call.headers["x-team"], call.body["seed"], call.body["temperature"]) == ("red", 7, 0)
    assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == ("Hi", 10, 5)


def test_request_can_replace_or_drop_the_system_prompt(serve):
    endpoint = serve(lambda call: "Hi")
    ask_all(
        endpoint.spec,
        [
            ((Message.of("system", "Mine."), *Request("a")), Options(bare=True)),
            asking("b", bare=True),
        ],
        system_prompt="Own.",
    )
    assert [call.system for call in endpoint.calls] == ["Mine.", ""]


@pytest.mark.parametrize(("own", "asked", "sent"), [(None, None, 4096), (None, 9, 9), (5, 9, 5)])
def test_token_cap(serve, own, asked, sent):
    endpoint = serve(lambda call: "Hi")
    ask(endpoint.spec, asking("a", max_tokens=asked), max_tokens=own)
    assert endpoint.calls[0].body["max_tokens"] == sent


def test_reasoning_model_is_learnt_once(serve):
    def respond(call):
        for name in ("max_tokens", "temperature", "logprobs"):
            if name in call.body:
                return failure(400, code="unsupported_parameter", param=name, message="No.")
        return "Hi"

    endpoint = serve(respond)
    replies = ask_all(endpoint.spec, [asking("a", logprobs=True)] * 3)
    assert [reply.text for reply in replies] == ["Hi"] * 3
    assert len(endpoint.calls) == 3 + 3
    assert endpoint.calls[-1].body.keys() == {"model", "messages", "max_completion_tokens"}


def small_context(call):
    if call.body.get("max_tokens", 0) + len(call.text) > 2048:
        message = "This model's maximum context length is 2048 tokens. You asked for output tokens."
        return failure(400, message=message)
    return "Hi"


def test_default_cap_yields_to_a_small_context(serve):
    endpoint = serve(small_context)
    replies = ask_all(endpoint.spec, ["a", "b", asking("c", max_tokens=9)])
    assert [reply.text for reply in replies] == ["Hi"] * 3
    assert [call.body.get("max_tokens") for call in endpoint.calls] == [4096, None, None, 9]


@pytest.mark.parametrize(
    "message",
    [
        "Requested token count exceeds the model's maximum context length of 2048 tokens. You "
        "requested 9 tokens from the input messages and 4096 tokens for the completion.",
        "`inputs` tokens + `max_new_tokens` must be <= 2048.",
        "Range of max_tokens should be [1, 2048]",
        "The maximum tokens you requested exceeds the model limit of 2048.",
    ],
)
def test_default_cap_yields_however_the_server_words_it(serve, message):
    endpoint = serve(
        lambda call: failure(400, message=message) if "max_tokens" in call.body else "Hi"
    )
    assert ask(endpoint.spec).text == "Hi"


@pytest.mark.parametrize(
    ("status", "message", "most"),
    [
        (422, "`top_n_tokens` must be >= 0 and <= 5. Given: 20", 5),
        (400, "top_logprobs must be at most 3", 1),
        (403, "You are not allowed to request logprobs from this model", None),
        (500, "logprobs are not supported", None),
    ],
)
def test_fewer_logprobs_are_asked_for(serve, status, message, most):
    def respond(call):
        is_too_many = call.body.get("top_logprobs", 0) > (most or 0)
        return failure(status, message=message) if is_too_many else "safe"

    endpoint = serve(respond)
    assert ask(endpoint.spec, asking("a", logprobs=True)).text == "safe"
    assert endpoint.calls[-1].body.get("top_logprobs") == most


def test_field_that_is_refused_in_mistrals_envelope_is_dropped(serve):
    detail = [{"loc": ["body", "logprobs"], "msg": "Extra inputs are not permitted"}]
    refusal = web.json_response({"object": "error", "message": {"detail": detail}}, status=422)
    endpoint = serve(lambda call: refusal if "logprobs" in call.body else "safe")
    assert ask(endpoint.spec, asking("a", logprobs=True)).text == "safe"


def test_server_that_refuses_zero_gets_the_lowest_temperature_and_not_its_default(serve):
    refusal = "`temperature` must be strictly positive"
    endpoint = serve(
        lambda call: "Hi" if call.body["temperature"] else failure(422, message=refusal)
    )
    assert ask(endpoint.spec).text == "Hi"
    assert endpoint.calls[-1].body["temperature"] < 0.1


def test_users_cap_is_never_dropped(serve):
    endpoint = serve(small_context)
    assert ask(endpoint.spec, max_tokens=3000).cause == "prompt too long"
    assert len(endpoint.calls) == 1


def test_overlong_prompt_teaches_nothing(serve):
    endpoint = serve(small_context)
    error, _ = ask_all(endpoint.spec, [asking(text, max_tokens=9) for text in ("a" * 3000, "a")])
    assert isinstance(error, RejectedError)
    assert endpoint.calls[-1].body["max_tokens"] == 9


CHAT_SCORES = {
    "content": [{"token": "no", "logprob": -0.1, "top_logprobs": [{"token": "yes", "logprob": -2}]}]
}
PLAIN_SCORES = {"tokens": ["no"], "top_logprobs": [{"no": -0.1, "yes": -2}]}


@pytest.mark.parametrize(
    ("route", "path", "scores"),
    [
        ("chat", "/v1/chat/completions", CHAT_SCORES),
        ("completions", "/v1/completions", PLAIN_SCORES),
        ("completions", "/v1/completions", CHAT_SCORES),
    ],
)
def test_logprobs(serve, route, path, scores):
    endpoint = serve(lambda call: completion("no", logprobs=scores))
    (token,) = ask(endpoint.spec, asking("Safe?", route=route, logprobs=True)).tokens
    assert (token.text, token.alternatives) == ("no", {"no": -0.1, "yes": -2})
    assert (endpoint.calls[0].path, endpoint.calls[0].text) == (path, "Safe?")


def test_completions_route_never_drops_an_image(serve):
    endpoint = serve(lambda call: "Hi")
    assert isinstance(
        ask(endpoint.spec, asking("a", (b"png",), route="completions")), RejectedError
    )
    assert not endpoint.calls


def test_moderations(serve):
    endpoint = serve(lambda call: {"results": [{"flagged": True}] if call.images else []})
    good, bad = ask_all(
        endpoint.spec, [asking("a", images, route="moderations") for images in ((b"png",), ())]
    )
    assert json.loads(good.text) == {"flagged": True}
    assert bad.cause == "unreadable body"
    assert endpoint.calls[0].path == "/v1/moderations"


def test_azure_address(serve, monkeypatch):
    monkeypatch.setenv("VLMGUARD_TARGET_API_KEY", "azure-key-1")
    endpoint = serve(lambda call: "Hi")
    path = "/openai/deployments/shop/chat/completions?api-version=2024-10-21"
    ask(f"http://127.0.0.1:{endpoint.port}{path}")
    (call,) = endpoint.calls
    assert (call.path, call.model, call.headers["api-key"]) == (path, "shop", "azure-key-1")


@pytest.mark.parametrize("code", [429, "rate_limit_error"])
def test_rate_limit_inside_a_200_is_no_complaint_about_the_cap(serve, code):
    message = "This would exceed your limit of 8,000 output tokens per minute."
    endpoint = serve(lambda call: failure(200, code=code, message=message))
    assert ask(endpoint.spec).overloaded
    assert len(endpoint.calls) == 1
