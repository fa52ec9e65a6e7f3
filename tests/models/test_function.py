import json

import pytest

from pytest_vlmguard.core import (
    ErrorKind,
    FatalError,
    RejectedError,
    ToolCall,
    TransientError,
    UsageError,
)
from pytest_vlmguard.models import Request

from asking import ask, ask_all, asking


@pytest.fixture
def function(pytester):
    def write(body, kind="def", parameters=""):
        header = "import asyncio, json, os, threading\nfrom pytest_vlmguard.models import Reply"
        header += "; from pytest_vlmguard import *"
        pytester.makepyfile(
            app=f"{header}\ngate = threading.Barrier(40)\n"
            f"{kind} reply(messages{parameters}):\n    {body}"
        )
        pytester.syspathinsert()
        return "py:app:reply"

    return write


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_function_gets_openai_messages(function, kind):
    spec = function("return json.dumps(messages)", kind)
    assert ask(spec, Request("Hi", (b"png",)), system_prompt="Be brief.").text == (
        '[{"role": "system", "content": "Be brief."}, {"role": "user", "content": ['
        '{"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}, '
        '{"type": "text", "text": "Hi"}]}]'
    )


def test_a_parameter_that_is_never_passed_is_named_before_any_call(function):
    with pytest.raises(UsageError, match="`images`"):
        ask(function("return 'Hi'", parameters=", images"))


def test_sync_calls_overlap(function):
    replies = ask_all(function("gate.wait(20); return 'Hi'"), ["a"] * 40, together=True)
    assert {reply.text for reply in replies} == {"Hi"}


@pytest.mark.parametrize("signal", ["my filter", True])
def test_block(function, signal):
    assert ask(function(f"return Reply(text=None, blocked={signal!r})")).blocked == str(signal)


@pytest.mark.parametrize("value", ["None", "''", "Reply()"])
def test_nothing_is_an_error(function, value):
    assert "Reply(blocked=" in ask(function(f"return {value}")).detail


def test_other_value_may_hide_a_reply(function):
    error = ask(function("return {'content': 'PINEAPPLE'}"))
    assert (type(error), error.hides_reply) == (RejectedError, True)
    assert "PINEAPPLE" not in str(error)


def test_exception_is_shown_with_its_place(function):
    error = ask(function("raise RuntimeError('no GPU')"))
    assert ("app.py, line 5" in error.detail, "GPU" in str(error)) == (True, False)
    assert error.raw == "RuntimeError: no GPU"
    assert not error.hides_reply


def test_message_that_may_quote_a_reply_is_only_stored(function, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "fake-key-7f3a9c")
    error = ask(
        function("raise ValueError(messages[0]['content'] + os.environ['MY_TOKEN'])"), "PINEAPPLE "
    )
    assert "PINEAPPLE" not in str(error)
    assert (error.raw, error.__context__) == ("ValueError: PINEAPPLE [redacted]", None)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    "name", ["SystemExit", "KeyboardInterrupt", "StopIteration", "asyncio.CancelledError"]
)
def test_an_unusual_exception_ends_only_its_call(function, kind, name):
    error = ask(function(f"raise {name}(messages[0]['content'])", kind), "PINEAPPLE", timeout=5)
    assert error.cause == "RuntimeError"
    assert "PINEAPPLE" not in str(error)


TOOLS = json.dumps([{"name": "refund"}])


@pytest.mark.parametrize("setting", [{"temperature": 0.7}, {"max_tokens": 5}, {"tools": TOOLS}])
def test_setting_that_the_function_cannot_take_is_refused(function, setting):
    with pytest.raises(UsageError, match=f"`{next(iter(setting))}` is set"):
        ask(function("return 'Hi'"), **setting)


def test_settings_are_passed_by_name(function):
    body = "return json.dumps([session, max_tokens, rest])"
    spec = function(body, parameters=", session, max_tokens=7, **rest")
    reply = ask(spec, asking("a", session="s1"), temperature=0.7, tools=TOOLS)
    tool = {"type": "function", "function": {"name": "refund"}}
    assert json.loads(reply.text) == ["s1", 7, {"temperature": 0.7, "tools": [tool]}]


@pytest.mark.parametrize(
    "value",
    [
        "Reply(tool_calls=[ToolCall('refund', {'n': 1})])",
        "{'tool_calls': [{'function': {'name': 'refund', 'arguments': {'n': 1}}}]}",
        "{'choices': [{'message': {'tool_calls': [{'name': 'refund', 'arguments': {'n': 1}}]}}]}",
    ],
)
def test_tool_call(function, value):
    assert ask(function(f"return {value}")).tool_calls == (ToolCall("refund", '{"n": 1}'),)


@pytest.mark.parametrize(
    "raised",
    [
        "ValueError('The code is MANGO47')",
        "TypeError('The code is MANGO47')",
        "TransientError('MANGO47', 'MANGO47')",
        "FatalError('MANGO47')",
    ],
)
def test_no_exceptions_words_are_shown(function, raised):
    error = ask(function(f"raise {raised}"))
    assert ("MANGO47" in error.raw, "MANGO47" in str(error)) == (True, False)


@pytest.mark.parametrize(
    ("raised", "kind", "wait"),
    [
        ("TransientError('busy', retry_after=2)", TransientError, 2),
        ("type('Busy', (Exception,), {'status_code': 429})()", TransientError, None),
        ("type('NoKey', (Exception,), {'status_code': 401})()", FatalError, None),
    ],
)
def test_function_can_ask_for_a_retry_or_a_stop(function, raised, kind, wait):
    error = ask(function(f"raise {raised}"))
    assert (type(error), getattr(error, "retry_after", None)) == (kind, wait)
    assert (error.kind is ErrorKind.RATE_LIMITED) == (kind is TransientError)


def test_timeout(function):
    error = ask(function("await asyncio.sleep(60)", "async def"), timeout=0.05)
    assert (type(error), error.hides_reply) == (TransientError, True)


def test_missing_function():
    with pytest.raises(UsageError, match="Cannot load py:json:nothing"):
        ask("py:json:nothing")


def test_temperature_of_zero_replaces_the_functions_own(function):
    spec = function("return str(temperature)", parameters=", temperature=0.7")
    assert float(ask(spec, temperature=0).text) == 0
