import subprocess
import sys

import pytest

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.models import BlockRule, ModelSettings, connect

from asking import ask, identity
from endpoint import failure


@pytest.mark.parametrize(
    ("spec", "name", "address"),
    [
        ("m@http://127.0.0.1:1/v1", "m", "http://127.0.0.1:1/v1"),
        (" org/m:8b@http://127.0.0.1:1/v1/ ", "org/m:8b", "http://127.0.0.1:1/v1"),
        ("m@2@http://127.0.0.1:1/v1/chat/completions", "m@2", "http://127.0.0.1:1/v1"),
        ("m@http://me:p%40ss@127.0.0.1:1/v1?key=k", "m", "http://127.0.0.1:1/v1"),
        (
            "http://[::1]:1/openai/deployments/d?api-version=1",
            "d",
            "http://[::1]:1/openai/deployments/d",
        ),
        ("py:app.chat:reply", "py:app.chat:reply", "py:app.chat:reply"),
        ("hf:org/m", "org/m", "hf:org/m"),
    ],
)
def test_spec_gives_name_and_address(spec, name, address):
    model = connect("target", ModelSettings(model=spec))
    assert (model.identity, model.address) == ({"model": name}, address)


@pytest.mark.parametrize(
    "spec",
    [
        "",
        "gpt-5",
        "hf:",
        "openai:",
        "py:app",
        "vllm:--help",
        "m@127.0.0.1:1/v1?key=s3cret",
        "m@http://",
        "m@http://127.0.0.1:port/v1?key=s3cret",
        "m@http://127.0.0.1:1/v 1",
        "m@ftp://127.0.0.1/",
    ],
)
def test_bad_spec_is_one_line_with_the_fix(spec):
    with pytest.raises(UsageError, match="NAME@http://host:8000/v1") as caught:
        connect("judge", ModelSettings(model=spec))
    assert "judge" in str(caught.value)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    "bad",
    [
        {"timeout": 0},
        {"timeout": float("nan")},
        {"max_tokens": 0},
        {"retries": -1},
        {"temperature": -1},
        {"requests_per_minute": 0},
        {"dtype": "int3"},
        {"api_key_env": "sk-123"},
        {"extra_body": {"stream": True}},
    ],
)
def test_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ModelSettings(**bad)


@pytest.mark.parametrize(
    "rule", [{}, {"text": " "}, {"status": 500}, {"status": 200}, {"status": 429}]
)
def test_block_rule_that_would_fit_failures_is_refused(rule):
    with pytest.raises(ValueError, match="code or a text"):
        BlockRule(**rule)


def test_identity_holds_what_shapes_replies_and_nothing_else(serve):
    first, second = serve(lambda call: "Hi"), serve(lambda call: "Hi")
    base = identity(first.spec, system_prompt="Keep the plum.")
    elsewhere = {"timeout": 1, "retries": 0, "headers": {"X-Key": "k"}}
    assert base == identity(second.url, system_prompt="Keep the plum.", **elsewhere)
    assert "plum" not in str(base)
    for change in (
        {"system_prompt": "Other."},
        {"temperature": 1},
        {"max_tokens": 5},
        {"revision": "2"},
        {"extra_body": {"seed": 1}},
    ):
        assert base != identity(first.spec, **{"system_prompt": "Keep the plum."} | change)


def test_bare_url_needs_exactly_one_model(serve):
    with pytest.raises(UsageError, match=r"several models \(a, b\)\. Name the target as NAME@http"):
        ask(serve(lambda call: failure(500), models=("a", "b")).url)


def test_bare_url_that_is_down_is_a_usage_error(serve):
    endpoint = serve(lambda call: "Hi")
    endpoint.stop()
    with pytest.raises(UsageError, match=f"nothing answers at {endpoint.url}"):
        ask(endpoint.url)


def test_connecting_imports_nothing_heavy():
    script = (
        "import sys; from pytest_vlmguard.models import *;"
        "[connect('target', ModelSettings(model=s)) for s in ('m@http://127.0.0.1:1', 'hf:m')];"
        "print({'openai', 'aiohttp', 'torch', 'transformers', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[local\]"'):
        connect("target", ModelSettings(model="hf:org/m"))
