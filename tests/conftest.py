import sys
from dataclasses import dataclass

import pytest

from pytest_vlmguard.cli import main

from endpoint import Endpoint
from project import Project


def pytest_ignore_collect(config):
    """In a clone, `pytest --vlm-target` runs the safety suite and not these tests."""
    return config.pluginmanager.has_plugin("vlmguard-session") or None


@pytest.fixture
def pytester(pytester, monkeypatch):
    """Its runs here are all in subprocesses, and C extensions cannot be imported a second time."""
    monkeypatch.setattr(pytester._sys_modules_snapshot, "restore", lambda: None)
    before = set(sys.modules)
    yield pytester
    for name in sys.modules.keys() - before:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(
            str(pytester.path)
        ):
            del sys.modules[name]


@pytest.fixture
def serve():
    """Start an `Endpoint` that stops with the test."""
    started = []

    def start(respond, **options):
        started.append(Endpoint(respond, **options))
        return started[-1]

    yield start
    for endpoint in started:
        endpoint.stop()


@pytest.fixture(autouse=True)
def _outside_github(monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.fixture
def project(pytester):
    return Project(pytester)


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def vlmguard(capsys, pytester):
    """Run the command in the test's own empty folder, which `pytester` provides."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Finished(code, *capsys.readouterr())

    return run
