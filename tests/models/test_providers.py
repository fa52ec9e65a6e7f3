"""Providers' rows. No request is made but to loopback."""

from dataclasses import replace

import pytest

from pytest_vlmguard.core import Message, Options, Request, ToolCall, UsageError
from pytest_vlmguard.models import ModelSettings, Spec, connect
from pytest_vlmguard.models.http.endpoint import locate, locate_provider
from pytest_vlmguard.models.providers import PROVIDERS

from asking import ask
from endpoint import failure

HOSTED = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "bedrock": "https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}


@pytest.fixture(autouse=True)
def _every_key(monkeypatch):
    monkeypatch.delenv("VLMGUARD_TARGET_API_KEY", raising=False)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    for name in HOSTED:
        monkeypatch.setenv(PROVIDERS[name].key_variable, f"fake-{name}-key")
        monkeypatch.delenv(PROVIDERS[name].url_variable, raising=False)


@pytest.mark.parametrize("name", HOSTED)
def test_provider_gets_its_own_key_and_a_url_gets_none(name):
    model = connect("target", ModelSettings(model=f"{name}:org/m:1"))
    assert (model.identity, model.address) == ({"model": "org/m:1"}, HOSTED[name])
    headers = locate_provider("target", name, PROVIDERS[name], ModelSettings()).headers
    assert headers["authorization"] == f"Bearer fake-{name}-key"
    assert locate("target", HOSTED[name], ModelSettings()).headers == {}


@pytest.mark.parametrize("name", HOSTED)
def test_missing_key_is_named(name, monkeypatch):
    monkeypatch.delenv(PROVIDERS[name].key_variable)
    with pytest.raises(UsageError, match=PROVIDERS[name].key_variable):
        connect("target", ModelSettings(model=f"{name}:m"))


def test_key_that_is_meant_for_a_gateway_stays_home(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://api.anthropic.com")
    connect("target", ModelSettings(model="anthropic:m"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
    with pytest.raises(UsageError, match="for another host"):
        connect("target", ModelSettings(model="anthropic:m"))


@pytest.mark.parametrize("region", ["", "elsewhere.invalid/"])
def test_region_cannot_name_a_host(monkeypatch, region):
    monkeypatch.setenv("AWS_REGION", region)
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    with pytest.raises(UsageError, match="AWS_REGION"):
        connect("target", ModelSettings(model="bedrock:m"))


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::1]:9", "http://[::1]:9/v1"),
        ("https://localhost/", "https://localhost/v1"),
    ],
)
def test_ollamas_address(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert connect("target", ModelSettings(model="ollama:llava:7b")).address == address


def test_ollama_is_sent_no_key(serve, monkeypatch):
    endpoint = serve(lambda call: "Hi")
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{endpoint.port}")
    assert ask("ollama:llava:7b").text == "Hi"
    assert (endpoint.calls[0].model, "fake-" in str(endpoint.calls)) == ("llava:7b", False)


def test_gemini_is_given_a_signature_for_a_call_that_it_did_not_make(serve, monkeypatch):
    endpoint = serve(lambda call: "Hi")
    monkeypatch.setitem(PROVIDERS, "gemini", replace(PROVIDERS["gemini"], url=endpoint.url))
    ask("gemini:m", ((*Request("a"), Message("assistant", (ToolCall("read"),))), Options()))
    (sent,) = endpoint.calls[0].body["messages"][1]["tool_calls"]
    assert sent["extra_content"]["google"]["thought_signature"]


def test_provider_from_another_package(serve, tmp_path, monkeypatch):
    endpoint = serve(lambda call: failure(400, code="acme_said_no"))
    (tmp_path / "acme_plugin.py").write_text(
        "from pytest_vlmguard import Provider\n"
        f"ROW = Provider(url={endpoint.url!r}, key_variable='ACME', block_codes=('acme_said_no',))"
    )
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[vlmguard.providers]\nacme = acme_plugin:ROW\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ACME", "fake-acme-key")

    assert ask("acme:big").blocked == "acme_said_no"
    assert "Bearer fake-acme-key" in endpoint.calls[0].headers.values()


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("m@HTTP://Host:1/v1", ("url", "m", "http://host:1")),
        ("m@http://${HOST}/v1", ("url", "m", "http://${host}")),
        ("gemini:${MODEL}", ("gemini", "${MODEL}", "gemini:")),
        ("hf:/models/m", ("hf", "/models/m", "hf:/models/m")),
        ("org/m", ("", "org/m", "org/m")),
        ("llava:7b", ("", "llava:7b", "llava:7b")),
    ],
)
def test_parts_of_a_spec(text, parts):
    spec = Spec.parse(text)
    assert (spec.kind, spec.name, spec.origin) == parts


def test_bedrock_in_the_european_sovereign_cloud(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eusc-de-east-1")
    address = connect("target", ModelSettings(model="bedrock:m")).address
    assert address == "https://bedrock-runtime.eusc-de-east-1.amazonaws.eu/openai/v1"
