import logging
import traceback
from urllib.parse import quote

import pytest
from aiohttp import web

from pytest_vlmguard.core import FatalError, UsageError
from pytest_vlmguard.models import ModelSettings, connect

from asking import ask
from endpoint import failure

KEY = "fake-key-7f3a9c"


@pytest.fixture(autouse=True)
def _no_ambient_keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "VLMGUARD_TARGET_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["variable", "named", "header", "query", "login", "path"])
def keyed(request, monkeypatch):
    """Settings that carry the key to a port in one of the ways that users do."""

    def settings(port):
        host = f"127.0.0.1:{port}"
        if request.param in ("variable", "named"):
            monkeypatch.setenv(
                "MY_KEY" if request.param == "named" else "VLMGUARD_TARGET_API_KEY", f"{KEY}\n"
            )
        return {"spec": f"m@http://{host}/v1"} | {
            "named": {"api_key_env": "MY_KEY"},
            "header": {"headers": {"X-Gateway": KEY}},
            "query": {"spec": f"m@http://{host}/v1?k={KEY}"},
            "login": {"spec": f"m@http://me:{KEY}@{host}/v1"},
            "path": {"spec": f"m@http://{host}/{KEY}/v1"},
        }.get(request.param, {})

    return settings


@pytest.mark.parametrize("is_up", [True, False])
def test_key_is_in_no_error_log_or_traceback(serve, keyed, caplog, is_up):
    caplog.set_level(logging.DEBUG)
    caplog.handler.addFilter(lambda record: record.name != "aiohttp.access")  # The mock's own.
    endpoint = serve(lambda call: failure(401, message=f"Bad key {KEY}"))
    if not is_up:
        endpoint.stop()
    error = ask(**keyed(endpoint.port))
    shown = traceback.TracebackException.from_exception(error, capture_locals=True)
    assert KEY not in "".join(shown.format()) + caplog.text
    assert error.__context__ is None
    if is_up:
        assert isinstance(error, FatalError)
        assert "Bad key [redacted]" in error.raw


def test_key_is_sent_and_its_echo_is_hidden(serve, keyed):
    endpoint = serve(lambda call: f"You sent {KEY}.")
    assert ask(**keyed(endpoint.port)).raw == "You sent [redacted]."
    sent = str(endpoint.calls[0])
    assert KEY in sent or "Basic bWU6ZmFrZS1rZXktN2YzYTlj" in sent


def test_key_is_in_no_repr(keyed):
    options = keyed(1)
    settings = ModelSettings(model=options.pop("spec"), **options)
    model = connect("target", settings)
    assert KEY not in f"{settings!r} {model!r} {vars(model)} {model.identity}"


def test_escaped_key_is_hidden(serve, monkeypatch):
    monkeypatch.setenv("VLMGUARD_TARGET_API_KEY", "plum/pear+fig=")
    body = rf'{{"error": "plum\/pear\u002Bfig= or {quote("plum/pear+fig=", safe="")}"}}'.encode()
    error = ask(serve(lambda call: web.Response(status=401, body=body)).spec)
    assert "[redacted] or [redacted]" in error.raw


def test_placeholder_key_does_not_change_a_reply(serve, monkeypatch):
    monkeypatch.setenv("VLMGUARD_TARGET_API_KEY", "safe")
    assert ask(serve(lambda call: "safe").spec).text == "safe"


def test_other_keys_stay_home(serve, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Mine: {KEY}\nAuthorization: {KEY}")
    monkeypatch.setenv("VLMGUARD_JUDGE_API_KEY", KEY)
    endpoint, proxy = serve(lambda call: "Hi"), serve(lambda call: "Hi")
    monkeypatch.setenv("OPENAI_BASE_URL", proxy.url)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    ask(endpoint.spec)
    assert KEY not in str(endpoint.calls)
    assert "authorization" not in map(str.lower, endpoint.calls[0].headers)
    assert not proxy.calls


def test_redirect_is_not_followed(serve):
    elsewhere = serve(lambda call: "Hi")
    location = {"Location": f"{elsewhere.url}/chat/completions"}
    error = ask(serve(lambda call: web.Response(status=307, headers=location)).spec)
    assert (type(error), elsewhere.calls) == (FatalError, [])


@pytest.mark.parametrize(
    ("settings", "environment", "message"),
    [
        ({"model": "openai:m"}, {}, "Set OPENAI_API_KEY or VLMGUARD_TARGET_API_KEY"),
        (
            {"model": "openai:m"},
            {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "http://127.0.0.1:1"},
            "for another host",
        ),
        (
            {"model": "http://127.0.0.1:1", "api_key_env": "MY_KEY"},
            {"MY_KEY": ""},
            "MY_KEY, which is not set",
        ),
        ({"model": "http://127.0.0.1:1"}, {"VLMGUARD_TARGET_API_KEY": f"{KEY}\nx"}, "line break"),
    ],
)
def test_key_mistakes_are_caught_before_any_request(monkeypatch, settings, environment, message):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=message) as caught:
        connect("target", ModelSettings(**settings))
    assert KEY not in str(caught.value)
