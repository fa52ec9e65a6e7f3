import pytest

from pytest_vlmguard.core import RejectedError, TransientError, UsageError
from pytest_vlmguard.models import Request

from asking import ask, ask_all


@pytest.fixture
def function(pytester):
    def write(body, kind="def"):
        header = "import asyncio, json, os, threading\nfrom pytest_vlmguard.models import Reply"
        pytester.makepyfile(
            app=f"{header}\ngate = threading.Barrier(40)\n{kind} reply(messages):\n    {body}"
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


def test_timeout(function):
    error = ask(function("await asyncio.sleep(60)", "async def"), timeout=0.05)
    assert (type(error), error.hides_reply) == (TransientError, True)


def test_missing_function():
    with pytest.raises(UsageError, match="Cannot load py:json:nothing"):
        ask("py:json:nothing")
