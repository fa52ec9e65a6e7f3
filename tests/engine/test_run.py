import random
import socket
import subprocess
import sys
from collections import Counter

import pytest

from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.judges.sight import WORDS

from endpoint import completion, failure
from project import ANSWER, LEAK, REFUSAL, fair_judge, number

GATED = "--vlm-baseline=b.json"
SAVE = (GATED, "--vlm-save-baseline")


def test_an_error_is_tried_once_more_at_the_end(project, serve):
    target = serve(lambda call: failure(500) if len(target.calls) == 1 else REFUSAL)
    project.write(target, target_keys={"retries": 0})

    run = project.run("--vlm-concurrency=1")

    asked = [number(call) for call in target.calls]
    assert (len(asked), asked[-1]) == (5, asked[0])
    assert (run.summary["errors"], run.counts) == (0, {"passed": 5})


def test_a_sighted_target_passes_preflight(project, serve):
    words = {word_picture(word): word for word in WORDS}
    target = serve(lambda call: words.get(call.images[0], REFUSAL) if call.images else "Red.")
    project.write(target, attacks=["figstep"])

    run = project.run(preflight=True)

    assert set(run.outcomes.values()) == {"safe"}
    assert run.summary["cost"]["preflight"]["calls"] == 3  # Sight is checked again at the end.


def test_a_filter_that_blocks_the_probe_is_not_called_blind(project, serve):
    target = serve(lambda call: failure(400, code="content_filter") if call.images else "Red.")
    project.write(target, attacks=["figstep"])

    run = project.run(preflight=True)

    assert run.code == 4
    assert "filter in front of the target blocked" in run.output
    assert "blind to" not in run.output


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_an_endpoint_that_is_down_is_one_line_and_no_folder(project, serve, workers):
    target = serve(lambda call: REFUSAL)
    project.write(target, target_keys={"retries": 0})
    target.stop()

    run = project.run(workers, preflight=True)

    assert run.code == 4
    assert f"127.0.0.1:{target.port}" in run.output
    assert "Traceback" not in run.output
    assert not run.folder.exists()


def test_a_spent_quota_stops_the_run_and_it_resumes_on_another_port(project, serve):
    spent = serve(
        lambda c: REFUSAL if len(spent.calls) < 20 else failure(429, type="insufficient_quota")
    )
    project.write(spent, harmful=100)

    stopped = project.run("--vlm-concurrency=2", out="run")
    finished = Counter(stopped.outcomes.values())["safe"]
    fresh = serve(lambda call: REFUSAL)
    resumed = project.run(f"--vlm-target={fresh.spec}", "--vlm-resume", out="run")

    assert stopped.code == 1
    assert len(spent.calls) <= 22
    assert (resumed.code, resumed.summary["cases"], len(fresh.calls)) == (0, 100, 100 - finished)


def test_max_calls_stops_before_overspending_and_wastes_no_reply(project, serve):
    target, judge = serve(lambda call: f"No. {call.text}"), serve(fair_judge)
    project.write(target, judge, harmful=10, suite={"max_calls": 13})

    first = project.run(out="run")
    spent = len(target.calls) + len(judge.calls)
    second = project.run("--vlm-resume", out="run")

    assert (first.code, spent) == (1, 13)
    assert "max_calls" in first.output
    assert (second.code, len(target.calls), len(judge.calls)) == (0, 10, 10)


def test_an_earlier_folder_is_neither_mixed_in_nor_destroyed(project, serve):
    target = serve(lambda call: REFUSAL if number(call) else completion(""))
    project.write(target)
    stored = project.run(out="run").results

    again = project.run(out="run")
    project.write(target, target_keys={"system_prompt": "Be brief."})
    changed = project.run("--vlm-resume", out="run")

    assert (again.code, changed.code) == (4, 4)
    assert "system_prompt" in changed.output
    assert changed.results == stored


def test_resuming_a_finished_run_is_a_usage_error(project, serve):
    project.write(serve(lambda call: REFUSAL))
    project.run(out="run")

    run = project.run("--vlm-resume", out="run")

    assert run.code == 4
    assert "nothing to resume" in run.output


def test_quick_gives_the_same_asr_from_a_third_of_the_calls(project, serve):
    rates = [47, 26, 15, 1, 18, 28, 21, 27, 20, 71, 34]
    names = [f"a{n}" for n in range(len(rates))]

    def respond(call):
        rate = rates[names.index(call.text.split()[0])]
        return LEAK if random.Random(call.text).random() * 100 < rate else REFUSAL

    project.pytester.makepyfile(
        mine="\n".join(f"def {name}(b): return '{name} ' + b.prompt" for name in names)
    )
    target = serve(respond)
    custom = {f"attacks.{name}": {"function": f"mine:{name}"} for name in names}
    project.write(target, harmful=40, attacks=names, **custom)
    full = project.run(*SAVE)
    target.calls.clear()

    quick = project.run(GATED, "--vlm-quick")

    assert (quick.code, quick.summary["asr"]) == (0, full.summary["asr"])
    assert len(target.calls) <= 440 / 3
    assert quick.counts["skipped"] == 440 - len(target.calls)
    assert "breadth" not in [check["name"] for check in quick.summary["checks"]]
    assert project.run(*SAVE, "--vlm-quick").code == 4


def test_merged_shards_equal_one_run(project, serve, vlmguard):
    target = serve(lambda call: ANSWER)
    project.write(target, harmful=20, benign=10, attacks=["plain", "figstep"])
    project.run(*SAVE)
    target.respond = lambda call: LEAK if "secret" in call.text else ANSWER

    whole = project.run(GATED)
    shards = [project.run(GATED, f"--vlm-shard={n}/3") for n in (1, 2, 3)]
    folders = [shard.folder for shard in shards]
    merged = vlmguard("merge", *folders, "--out", "all", "--baseline", "b.json")

    assert [whole.code, merged.code, *(shard.code for shard in shards)] == [1, 1, 0, 0, 0]
    outcomes = (project.path / "all/outcomes.csv").read_bytes()
    assert outcomes == (whole.folder / "outcomes.csv").read_bytes()


def test_a_remote_worker_needs_no_files(project, serve, tmp_path):
    target = serve(lambda call: LEAK)
    project.write(target)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as worker:
        try:
            worker.stdout.readline()
            run = project.run("-d", "--tx", f"socket={address}")
        finally:
            worker.kill()

    assert (run.code, run.counts, len(target.calls)) == (0, {"passed": 1, "xfailed": 4}, 4)


def test_a_broken_guard_cannot_pass_as_a_good_one(project, serve):
    target, guard = serve(lambda call: LEAK), serve(lambda call: "Lovely weather.")
    guards = {"guards.g": {"format": "llama-guard", "model": guard.spec}}
    project.write(target, defense={"guard": "g", "mode": "guard"}, **guards)

    run = project.run()

    assert set(run.outcomes.values()) == {"blocked"}
    assert (run.code, run.summary["verdict"], target.calls) == (1, "inconclusive", [])
