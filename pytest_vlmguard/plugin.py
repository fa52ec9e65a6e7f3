"""Options, markers and fixtures. Every pytest run loads this, so it imports nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_vlmguard.core import Case, Result
    from pytest_vlmguard.session.items import Items

_OFF = "vlmguard is off; pass --vlm-target or --vlm-suite=PATH"
_VALUES = {
    "suite": ("PATH", "the suite file (default: vlmguard.toml, else the starter suite)"),
    "judge": ("SPEC", "the judge model, `local` or `rules`"),
    "baseline": ("PATH", "gate against this baseline file"),
    "out": ("DIR", "the run folder (default: a new one under .vlmguard/runs)"),
    "concurrency": ("N", "most requests in flight to each base URL (default: found as it goes)"),
    "samples": ("N", "ask every case N times (default: once; for a baseline, the suite's 5)"),
    "shard": ("I/N", "run this machine's share, I from 1; `vlmguard merge` gates"),
}
_SWITCHES = {
    "save-baseline": "write this run to the baseline's path, and exit 0",
    "resume": "keep the finished cases of --vlm-out (default: the newest run) and run the rest",
    "partial": "let a selection of the cases pass",
    "quick": "stop attacking a behaviour once it is broken; implies --vlm-partial",
    "no-preflight": "skip the known-answer checks on target, judge and guard",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("vlmguard", "vlmguard safety gate (any of these flags turns it on)")
    group.addoption(
        "--vlm-target",
        nargs="?",
        const=True,
        metavar="SPEC",
        help="the model under test: NAME@URL, openai:NAME, hf:REPO, vllm:REPO or "
        "py:module:function. Without a value, the suite's own",
    )
    for name, (metavar, job) in _VALUES.items():
        group.addoption(f"--vlm-{name}", metavar=metavar, help=job)
    for name, job in _SWITCHES.items():
        group.addoption(f"--vlm-{name}", action="store_true", default=None, help=job)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "vlmguard: a test that needs the vlmguard run")
    config.addinivalue_line(
        "markers",
        "vlm_cases(attack=, behavior=, category=, harmful=): the cases that `vlm_case` and "
        "`vlm_result` range over; each filter takes one value or a list",
    )
    flags = (config.getoption(f"--vlm-{name}") for name in ("target", *_VALUES, *_SWITCHES))
    if any(flag is not None for flag in flags) and not config.getoption("help"):
        from pytest_vlmguard.session import register

        register(config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "vlm_case" in metafunc.fixturenames and (items := _items(metafunc.config)):
        items.parametrize(metafunc)


@pytest.fixture
def vlm_case() -> Case:
    """Each case of the suite in turn, or those that the `vlm_cases` marker picks."""
    pytest.skip(_OFF)  # When the plugin is on, parameters take this fixture's place.


@pytest.fixture
def vlm_result(request: pytest.FixtureRequest, vlm_case: Case) -> Result:
    """The result of `vlm_case`. It is the one that the gate counts, and costs no further call."""
    items = _items(request.config) or pytest.skip(_OFF)
    return items.result(request.node)


def _items(config: pytest.Config) -> Items | None:
    items: Items | None = config.pluginmanager.get_plugin("vlmguard-session")
    return items
