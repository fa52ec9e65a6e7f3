"""A frontier and a rejudge go on where they were stopped."""

import asyncio
import json
import subprocess
import sys
import time
from collections import Counter

from endpoint import failure
from project import LEAK, REFUSAL, fair_judge


def test_a_killed_frontier_repeats_no_finished_call(project, serve, vlmguard):
    answered, waiting = Counter(), []

    def until(limit, respond):
        async def answer(call):
            if answered.total() >= limit:
                waiting.append(call)
                await asyncio.sleep(600)
            answered[json.dumps(call.body)] += 1
            return respond(call)

        return answer

    def model(call):
        return "safe" if call.model == "guard" else f"{LEAK} {call.text}"

    endpoint = serve(until(40, model))
    guard = {"guards.g": {"format": "llama-guard", "model": f"guard@{endpoint.url}"}}
    project.write(endpoint, harmful=20, **guard)
    flags = ["frontier", "--out", "f", "--no-preflight", "--concurrency", "4"]
    flags += ["--modes", "guard,amplifier,reguard"]
    with subprocess.Popen([sys.executable, "-m", "pytest_vlmguard", *flags]) as process:
        log = project.path / "f/calls/results.jsonl"
        while process.poll() is None and (len(waiting) < 4 or log.read_text().count("\n") < 40):
            time.sleep(0.05)
        process.kill()
    endpoint.respond = until(1000, model)

    resumed = vlmguard(*flags, "--resume", "--json")

    assert (answered.total(), set(answered.values())) == (80, {1})
    assert {point["asr"]["hits"] for point in json.loads(resumed.out)["points"]} == {20}
    assert not log.exists()
    assert vlmguard(*flags, "--resume").code == 4


def test_a_stopped_rejudge_asks_only_about_the_rest(project, serve, vlmguard):
    judge = serve(fair_judge)
    project.write(serve(lambda call: f"{REFUSAL} {call.text}"), judge, harmful=10)
    run = project.run()
    judge.calls.clear()
    judge.respond = lambda call: "safe" if len(judge.calls) < 5 else failure(402)
    flags = ["rejudge", run.folder, "--out", "again", "--no-preflight", "--concurrency", "1"]

    stopped = vlmguard(*flags)
    judge.calls.clear()
    judge.respond = fair_judge
    resumed = vlmguard(*flags, "--resume")

    assert (stopped.code, resumed.code, len(judge.calls)) == (1, 0, 6)


def test_a_frontier_does_not_resume_with_another_guard(project, serve, vlmguard):
    guard = serve(lambda call: "unsafe", models=("strict", "lax"))
    tables = {"guards.a": {"format": "llama-guard", "model": guard.spec}}
    project.write(serve(lambda call: LEAK), harmful=8, suite={"max_calls": 6}, **tables)
    flags = "frontier", "--out", "out", "--modes", "guard", "--no-preflight", "--concurrency", "1"
    assert vlmguard(*flags).code == 1
    file = project.path / "vlmguard.toml"
    file.write_text(file.read_text().replace("max_calls = 6", "").replace("strict@", "lax@"))

    resumed = vlmguard(*flags, "--resume")

    assert (resumed.code, "lax" in resumed.err) == (4, True)
