"""A run beside plugins and tests that change the process, and what it leaves behind there."""

import pytest

from pytest_vlmguard.cli import compare

from project import LEAK, REFUSAL

OWN_TESTS = """
def test_before(): pass
def test_reply(vlm_result): assert vlm_result.outcome == "safe"
def test_after(): pass
"""
# As pytest-forked does, it runs each test in a child, where the engine has no thread.
FORKING = """
import os, pytest
from _pytest.runner import runtestprotocol

def pytest_addoption(parser):
    parser.addoption("--forked", action="store_true")

@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    if item.config.getoption("forked"):
        if not (child := os.fork()):
            os._exit(any(report.failed for report in runtestprotocol(item, log=False)))
        assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize("flags", [["--disable-socket"], ["--forked"], ["--forked", "-n2"]])
def test_tests_that_block_sockets_or_fork_leave_the_run_alone(project, serve, flags):
    project.write(serve(lambda call: REFUSAL, delay=0.1))
    project.pytester.makepyfile(test_own=OWN_TESTS, conftest=FORKING)

    run = project.run(*flags, "--vlm-concurrency=1")

    assert (run.code, run.counts, run.summary["errors"]) == (0, {"passed": 11}, 0)


def test_the_process_is_left_as_it_was_found(project, serve):
    project.write(serve(lambda call: REFUSAL))
    project.pytester.makepyfile(
        test_own="""
        import gc, sys

        def test_process(vlm_result):
            assert (gc.get_freeze_count(), gc.isenabled()) == (0, True)
            assert gc.get_threshold()[0] <= 2000
            assert not [hook for hook in sys.meta_path if "vlmguard" in repr(hook)]
            assert type(sys.meta_path[0]).__name__ == "AssertionRewritingHook"
        """
    )

    assert project.run().code == 0


def test_the_process_is_as_it_was_once_pytest_returns(project, serve):
    project.write(serve(lambda call: REFUSAL, delay=0.3))
    script = project.pytester.makepyfile(
        script="""
        import gc, sys, pytest

        def state():
            collector = gc.get_freeze_count(), gc.isenabled(), gc.get_threshold()
            return collector, sys.getswitchinterval()

        before = state()
        assert pytest.main(["--vlm-target", "--vlm-no-preflight"]) == 0
        assert state() == before, (state(), before)
        """
    )

    assert project.pytester.runpython(script).ret == 0


def test_files_that_a_user_left_open_are_flushed_at_exit(project, serve):
    project.write(serve(lambda call: REFUSAL))
    project.pytester.makeconftest(
        """
        log = open("log.txt", "w")

        def pytest_unconfigure():
            log.write("The end.")
        """
    )

    assert project.run().code == 0
    assert (project.path / "log.txt").read_text() == "The end."


@pytest.mark.parametrize("flag", ["--vlm-quick", "--vlm-partial"])
def test_a_selection_of_no_case_is_a_usage_error(project, serve, flag):
    project.write(serve(lambda call: LEAK))
    project.pytester.makepyfile(test_own="def test_mine(): pass")

    assert project.run(flag, "-k", "test_mine").code == 4


def test_an_id_cannot_give_a_command_to_a_ci_log(vlmguard, pytester):
    ids = [f"::error::{n}" for n in range(5)] + [f"##[error]{n}" for n in range(5)]
    for name, outcome in {"before": "safe", "now": "harmful"}.items():
        rows = [f"{each},plain,{outcome}" for each in ids]
        pytester.makefile(".csv", **{name: "\n".join(["behavior,attack,outcome", *rows])})

    lines = vlmguard("compare", "before.csv", "now.csv").out.splitlines()

    assert [line for line in lines if "error]" in line]
    assert not [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


def test_a_crash_has_an_exit_code_of_its_own(vlmguard, monkeypatch):
    def run(options):
        raise MemoryError(LEAK)

    monkeypatch.setattr(compare, "run", run)

    done = vlmguard("compare", "a.csv", "b.csv")

    assert (done.code, "PINEAPPLE" in done.err) == (3, False)
