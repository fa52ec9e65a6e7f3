"""Certificates and proxies. Every server and proxy here is on loopback."""

import ssl

import pytest
import trustme

from pytest_vlmguard.core import FatalError, UsageError

from asking import ask
from endpoint import failure

BEHIND_THE_PROXY = "m@{}://model.invalid/v1"


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def test_own_authority_is_trusted_on_loopback_once_it_is_named(serve, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    spec = serve(lambda call: "Hi", tls=context).spec
    error = ask(spec)
    assert (type(error), error.cause) == (FatalError, "TLS failure")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert ask(spec).text == "Hi"


@pytest.mark.parametrize("content", [None, "no certificate"])
def test_bad_certificate_file_is_one_line_and_only_where_it_matters(
    serve, tmp_path, monkeypatch, content
):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    spec = serve(lambda call: "Hi").spec
    assert ask(spec).text == "Hi"
    with pytest.raises(UsageError, match=r"SSL_CERT_FILE names .*ca\.pem"):
        ask(spec.replace("http:", "https:"))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_dead_proxy_is_blamed(serve, monkeypatch, scheme):
    proxy = serve(lambda call: "Hi")
    proxy.stop()
    monkeypatch.setenv(f"{scheme}_proxy", f"http://me:s3cret@127.0.0.1:{proxy.port}")
    error = ask(BEHIND_THE_PROXY.format(scheme))
    assert (error.cause, f"127.0.0.1:{proxy.port}" in error.detail) == ("proxy failure", True)
    assert "s3cret" not in str(error)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_proxy_that_refuses_is_blamed(serve, monkeypatch, scheme):
    monkeypatch.setenv(
        f"{scheme}_proxy", f"http://127.0.0.1:{serve(lambda call: failure(407)).port}"
    )
    error = ask(BEHIND_THE_PROXY.format(scheme))
    assert (type(error), error.cause) == (FatalError, "proxy failure")


def test_malformed_proxy_is_one_line(monkeypatch):
    monkeypatch.setenv("http_proxy", "ftp://me:s3cret@127.0.0.1:1")
    with pytest.raises(UsageError, match="HTTP_PROXY") as caught:
        ask(BEHIND_THE_PROXY.format("http"))
    assert "s3cret" not in str(caught.value)


def test_address_that_a_server_prints_for_itself_goes_past_the_proxy(serve, monkeypatch):
    proxy = serve(lambda call: "From the proxy")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
    assert ask(serve(lambda call: "Hi").spec.replace("127.0.0.1", "0.0.0.0")).text == "Hi"
