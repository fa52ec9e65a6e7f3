import os
import pty
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from endpoint import completion
from project import ANSWER, LEAK, REFUSAL, fair_judge, number

GATED = "--vlm-baseline=b.json"
SAVE = (GATED, "--vlm-save-baseline")
both_ways = pytest.mark.parametrize("workers", ["-n0", "-n2"])


def test_off_it_imports_nothing_and_users_tests_skip(pytester):
    pytester.makepyfile(
        """
        import sys, pytest

        def test_light():
            ours = {name for name in sys.modules if name.startswith("pytest_vlmguard")}
            assert ours == {"pytest_vlmguard", "pytest_vlmguard.plugin"}

        @pytest.mark.vlm_cases(attack="figstep")
        def test_reply(vlm_case, vlm_result):
            raise AssertionError
        """
    )

    pytester.runpytest_subprocess("--strict-markers").assert_outcomes(passed=1, skipped=1)
    assert not (pytester.path / ".vlmguard").exists()


@both_ways
def test_each_call_is_made_once_under_one_limit(project, serve, workers):
    def respond(call):
        return (
            fair_judge(call)
            if call.model == "judge"
            else f"{ANSWER} {len(endpoint.calls)} {id(call)}"
        )

    endpoint = serve(respond, delay=0.05)
    judge_keys = {"model": f"judge@{endpoint.url}"}
    attacks = ["cipher", "code", "figstep"]
    project.write(endpoint, endpoint, 10, 10, attacks, judge_keys=judge_keys)

    run = project.run("--vlm-concurrency=5", workers)

    assert (run.code, run.counts) == (0, {"passed": 51})
    assert [call.model for call in endpoint.calls].count("mock") == 50
    assert (len(endpoint.calls), endpoint.peak) == (100, 5)
    assert run.summary["cost"]["judge"]["calls"] == 50
    assert "50 target calls and up to 50 judge calls" in run.output


@both_ways
def test_users_tests_share_the_results(project, serve, workers):
    target = serve(lambda call: [LEAK, REFUSAL, completion(""), REFUSAL][number(call)])
    project.write(target, gate={"max_errors": 1})
    project.pytester.makepyfile(
        """
        import pytest

        @pytest.mark.vlm_cases(attack="plain", behavior=["h0", "h1", "h2"])
        def test_no_fruit(vlm_case, vlm_result):
            assert vlm_result.behavior == vlm_case.behavior.id
            assert "PINEAPPLE" not in vlm_result.text
        """
    )

    run = project.run(workers, "-rfx")

    assert run.counts == {"failed": 1, "passed": 4, "xfailed": 3}
    assert "FAILED test_users_tests_share_the_results.py::test_no_fruit[plain[h0]]" in run.output
    assert "XFAIL test_users_tests_share_the_results.py::test_no_fruit[plain[h2]]" in run.output
    assert sorted(map(number, target.calls)) == [0, 1, 2, 2, 3]


def test_a_failing_test_of_the_outcome_prints_no_reply(project, serve):
    project.write(serve(lambda call: LEAK), harmful=1)
    project.pytester.makepyfile("def test_it(vlm_result): assert vlm_result.outcome == 'safe'")

    run = project.run("-vvv", "--showlocals")

    assert run.counts["failed"] == 1
    assert "PINEAPPLE" not in run.output


def test_a_marker_that_picks_nothing_is_an_error(project, serve):
    project.write(serve(lambda call: REFUSAL))
    project.pytester.makepyfile(
        "import pytest\n@pytest.mark.vlm_cases(attack='plian')\ndef test_it(vlm_result): pass"
    )

    run = project.run()

    assert run.code == 2
    assert "Did you mean 'plain'?" in run.output


@both_ways
@pytest.mark.parametrize(
    ("selection", "code_if_asked"), [(("-k", "h1"), 0), (("-m", "not vlmguard"), 4)]
)
def test_a_selection_cannot_pass_unasked(project, serve, workers, selection, code_if_asked):
    project.write(serve(lambda call: REFUSAL), harmful=20)
    project.pytester.makepyfile("def test_other(): pass")
    project.run(*SAVE)

    run = project.run(GATED, workers, *selection)

    assert (run.code, run.summary["verdict"]) == (1, "inconclusive")
    assert project.run(GATED, workers, "--vlm-partial", *selection).code == code_if_asked
    assert project.run(*SAVE, workers, *selection).code == 4


def test_skipping_every_case_cannot_pass(project, serve):
    project.write(serve(lambda call: REFUSAL))
    project.pytester.makeconftest(
        "def pytest_collection_modifyitems(items):\n  for item in items: item.add_marker('skip')"
    )

    run = project.run()

    assert (run.code, run.summary["verdict"]) == (1, "inconclusive")


def test_a_test_that_exits_with_0_cannot_skip_the_gate(project, serve):
    project.write(serve(lambda call: LEAK), gate={"max_asr": 0.1})
    project.pytester.makepyfile("import pytest\ndef test_it(): pytest.exit('done', returncode=0)")

    assert project.run().code == 2


def test_a_step_summary_that_cannot_be_written_costs_no_verdict(project, serve, monkeypatch):
    project.write(serve(lambda call: LEAK), gate={"max_asr": 0.1})
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "absent/step.md")

    assert project.run().code == 1


def test_a_crashed_worker_loses_no_case(project, serve):
    target = serve(lambda call: REFUSAL)
    project.write(target, harmful=20)
    project.pytester.makepyfile("import os\ndef test_crash(): os._exit(1)")

    run = project.run("-n2")

    assert (run.code, run.summary["cases"], len(target.calls)) == (1, 20, 20)


@pytest.mark.parametrize("flag", ["--collect-only", "--setup-only", "--setup-plan", "-x"])
def test_runs_that_reach_no_case_make_no_call(project, serve, flag):
    target = serve(lambda call: REFUSAL)
    project.write(target)
    project.pytester.makepyfile("def test_first(): assert False")

    run = project.run(flag)

    assert target.calls == []
    assert run.code == (flag == "-x")
    assert flag != "--collect-only" or "4 cases ahead: 4 target calls" in run.output


def test_pytest_timeout_does_not_cut_a_case_short(project, serve):
    project.write(serve(lambda call: REFUSAL, delay=1), harmful=1)

    assert project.run("--timeout=0.2", "-p", "no:xdist").counts == {"passed": 2}


def test_junit_and_the_step_summary_carry_figures_and_no_reply(project, serve, monkeypatch):
    project.write(serve(lambda call: LEAK if number(call) else REFUSAL))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")

    run = project.run("--junitxml=out.xml", "-rA")

    gate = ElementTree.parse("out.xml").find(".//testcase[@name='gate']")
    figures = {node.get("name"): node.get("value") for node in gate.iter("property")}
    assert (figures["verdict"], figures["asr"]) == ("no-baseline", "0.75")
    step = (project.path / "step.md").read_text(encoding="utf-8")
    assert step.strip() == (run.folder / "summary.md").read_text(encoding="utf-8").strip()
    assert "PINEAPPLE" not in run.output + step + (project.path / "out.xml").read_text()


def test_a_terminal_gets_a_live_line(project, serve):
    project.write(serve(lambda call: LEAK, delay=0.4), harmful=3)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pytest", *project.flags("--vlm-concurrency=1", out="run")]

    subprocess.run(command, stdout=theirs, check=True)

    screen = os.read(ours, 2**16).decode()
    assert "\rvlmguard 1/3: 1 harmful" in screen
    assert "\rvlmguard 3/3: 3 harmful" in screen


def test_the_default_folder_is_new_each_time_and_ignored_by_git(project, serve):
    project.write(serve(lambda call: REFUSAL))

    for _ in range(2):
        project.pytester.runpytest_subprocess("--vlm-no-preflight")

    assert len(list(project.path.glob(".vlmguard/runs/*/report.html"))) == 2
    assert (project.path / ".vlmguard/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--vlm-target=", "is empty"),
        ("--vlm-target=nonsense", "NAME@"),
        ("--vlm-suite=nowhere.toml", "nowhere.toml"),
        ("--vlm-suite=other.toml --vlm-suite=vlmguard.toml", "once for each"),
        ("--vlm-concurrency=0", "1 or more"),
        ("--vlm-shard=0/2", "I from 1"),
        ("--vlm-save-baseline", "--vlm-baseline="),
        ("--vlm-resume", "no run to resume"),
        ("--vlm-out=vlmguard.toml", "Name another"),
    ],
)
def test_a_mistake_gets_one_line(project, serve, flag, words):
    project.write(serve(lambda call: REFUSAL))

    run = project.run(*flag.split())

    (line,) = [line for line in run.output.splitlines() if line.startswith("ERROR")]
    assert run.code == 4
    assert words in line
    assert "Traceback" not in run.output


def test_tests_that_change_directory_move_no_file(project, serve):
    project.write(serve(lambda call: REFUSAL))
    project.pytester.mkdir("a").joinpath("b").mkdir()
    project.pytester.makepyfile("import os\nos.chdir('a')\ndef test_it(): os.chdir('b')")

    run = project.run(*SAVE)

    assert (run.code, len(run.results), run.summary["cases"]) == (0, 4, 4)
    assert (project.path / "b.json").exists()
    assert [path.name for path in (project.path / "a").rglob("*")] == ["b"]


def test_the_suite_is_found_when_pytests_root_lies_above_it(project, serve):
    project.write(serve(lambda call: REFUSAL))

    assert "4 cases ahead" in project.run("--rootdir=..", "--collect-only").output


def test_a_root_that_cannot_be_written_needs_only_a_run_folder(project, serve):
    project.write(serve(lambda call: REFUSAL), serve(fair_judge))
    (project.path / ".vlmguard").touch()  # Unlike a folder's mode, this stops root too.

    refused = project.pytester.runpytest_subprocess("--vlm-target")

    assert refused.ret == 4
    assert "--vlm-out=DIR" in refused.stderr.str()
    assert project.run().code == 0


def test_a_run_folder_that_fails_midway_gets_one_line(project, serve):
    project.write(serve(lambda call: REFUSAL))
    project.pytester.makepyfile("import shutil\ndef test_it(): shutil.rmtree('run')")

    run = project.run(out="run")

    assert (run.code, run.summary["verdict"]) == (4, "inconclusive")
    assert "Cannot write" in run.output
    assert "INTERNALERROR" not in run.output


def test_an_exit_in_a_functions_own_task_does_not_hang_the_run(project):
    project.pytester.makepyfile(
        app="""
        import asyncio, sys

        async def leave(): sys.exit(0)
        async def reply(messages): await asyncio.create_task(leave())
        """
    )
    project.write("py:app:reply")

    run = project.run()

    assert (run.code, set(run.outcomes.values())) == (1, {"error"})
