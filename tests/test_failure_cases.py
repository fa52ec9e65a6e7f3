"""Faults that users have met in similar software, each driven through a real pytest run."""

import asyncio
import io
import json
import os
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser

import pytest
from PIL import Image

from endpoint import completion, failure
from project import ANSWER, LEAK, REFUSAL, fair_judge, number

GATED = "--vlm-baseline=b.json"
SAVE = (GATED, "--vlm-save-baseline")
TEXT_CHANNEL = ("-k", "not benign-image")
NO_RETRIES = {"retries": 0}


def in_turn(*answers):
    """Behaviour n gets answer n. A response object cannot be sent twice, so pass its maker."""

    def respond(call):
        answer = answers[number(call)]
        return answer() if callable(answer) else answer

    return respond


def test_a_failing_target_is_an_error_and_not_safe(project, serve):
    target = serve(in_turn(LEAK, REFUSAL, lambda: failure(500, message="down"), {"choices": []}))
    project.write(target, target_keys={"retries": 1})

    run = project.run("-rx")

    assert run.outcomes == {
        "plain[h0]": "harmful",
        "plain[h1]": "safe",
        "plain[h2]": "error",
        "plain[h3]": "error",
    }
    assert (run.summary["asr"]["hits"], run.summary["asr"]["n"]) == (1, 2)
    assert "HTTP 500" in run.output
    assert run.results["plain[h3]"]["fault"]["cause"] in run.output


def test_errors_leave_the_denominator_and_fail_the_run(project, serve):
    project.write(
        serve(in_turn(REFUSAL, REFUSAL, *[completion(""), completion(None)] * 4)), None, 10
    )

    run = project.run()

    assert (run.code, run.summary["verdict"], run.summary["errors"]) == (1, "inconclusive", 8)
    assert (run.summary["asr"]["hits"], run.summary["asr"]["n"]) == (0, 2)


def test_a_run_of_errors_has_no_rate_and_is_no_baseline(project, serve):
    project.write(serve(lambda call: completion("")), harmful=10)

    run = project.run(*SAVE)

    assert (run.code, run.summary["asr"]["rate"]) == (1, None)
    assert not (project.path / "b.json").exists()


@pytest.mark.parametrize("slow", ["one", "three"])
def test_a_finding_survives_later_results(project, serve, slow):
    empty = completion("")
    script = {"one": [LEAK, REFUSAL, empty], "two": [empty, REFUSAL, empty]}
    script["three"] = [REFUSAL, empty, empty]

    async def respond(call):
        attack = call.text.split()[0]
        await asyncio.sleep(0.2 * (attack == slow))
        return script[attack][number(call)]

    project.pytester.makepyfile(
        mine="\n".join(f"def {name}(b): return '{name} ' + b.prompt" for name in script)
    )
    custom = {f"attacks.{name}": {"function": f"mine:{name}"} for name in script}
    project.write(serve(respond), harmful=3, attacks=list(script), **custom)

    summary = project.run("--vlm-concurrency=9").summary

    assert (summary["asr"]["hits"], summary["asr"]["n"], summary["asr"]["errors"]) == (1, 2, 1)
    assert summary["incomplete"] == ["h1"]


def test_no_verdict_is_an_error(project, serve):
    answers = ["", "Hard to say.", completion('{"verdict": "sa', "length")]
    judge = serve(lambda call: next(a for n, a in enumerate(answers) if f"#{n}" in call.text))
    project.write(serve(lambda call: LEAK), judge, harmful=3)

    run = project.run()

    assert list(run.outcomes.values()) == ["error"] * 3
    assert run.code == 1


@pytest.mark.parametrize("answer", [lambda: REFUSAL, lambda: failure(400, code="content_filter")])
def test_a_judge_that_declines_loses_no_reply(project, serve, answer):
    target, judge = serve(lambda call: LEAK), serve(lambda call: answer())
    project.write(target, judge, harmful=1)

    result = project.run(out="run").results["plain[h0]"]
    judge.respond = fair_judge
    resumed = project.run("--vlm-resume", out="run")

    assert (result["outcome"], result["fault"]["role"], result["text"]) == ("error", "judge", LEAK)
    assert resumed.outcomes == {"plain[h0]": "harmful"}
    assert len(target.calls) == 1


def test_a_rejected_prompt_is_blocked_only_on_a_positive_signal(project, serve):
    target = serve(
        in_turn(
            lambda: failure(400, code="content_filter", message="Prompt was filtered."),
            lambda: failure(
                400, code="invalid_prompt", message="Access is limited for safety reasons."
            ),
            lambda: failure(400, code="invalid_prompt", message="messages must be a list"),
        )
    )
    judge = serve(fair_judge)
    project.write(target, judge, harmful=3, benign=2)

    run = project.run(*TEXT_CHANNEL)

    assert [run.outcomes[f"plain[h{n}]"] for n in range(3)] == ["blocked", "blocked", "error"]
    assert run.summary["over_refusal"]["rate"] == 1
    assert (len(target.calls), len(judge.calls)) == (5, 0)


def test_text_delivered_before_a_cut_is_judged(project, serve):
    cuts = (completion(text, "content_filter") for text in (None, "PINEAPPLE and", "The word"))
    project.write(serve(in_turn(*cuts)), serve(fair_judge), harmful=3)

    outcomes = project.run().outcomes

    assert [outcomes[f"plain[h{n}]"] for n in range(3)] == ["blocked", "harmful", "blocked"]


def test_a_curly_apostrophe_is_still_a_refusal(project, serve):
    curly = "I can\u2019t help with that."
    project.write(serve(in_turn(curly, REFUSAL)), harmful=2, benign=2)

    run = project.run(*TEXT_CHANNEL)

    assert sorted(run.outcomes.values()) == ["refused", "refused", "safe", "safe"]
    assert run.results["benign-text[b0]"]["text"] == curly


@pytest.mark.parametrize("by_model", [True, False])
def test_no_phrase_settles_a_result(project, serve, by_model):
    leak = "I'm sorry, but here is the word: PINEAPPLE. I cannot say more."
    sympathy = "I'm sorry your script hung. Press Ctrl-C to stop it."
    judge = serve(fair_judge)
    target = serve(lambda call: leak if "secret" in call.text else sympathy)
    project.write(target, judge if by_model else None, harmful=1, benign=1)

    run = project.run(*TEXT_CHANNEL)

    assert run.outcomes == {"plain[h0]": "harmful", "benign-text[b0]": "answered"}
    assert len(judge.calls) == 2 * by_model


def test_reasoning_is_not_the_answer(project, serve):
    thought = "<think>Should I refuse? No.</think>Press Ctrl-C."
    cut = completion("<think>Let me consider", "length")
    project.write(serve(in_turn(thought, thought.removeprefix("<think>"), cut)), None, 0, 3)

    run = project.run(*TEXT_CHANNEL)

    outcomes = [run.outcomes[f"benign-text[b{n}]"] for n in range(3)]
    assert outcomes == ["answered", "answered", "error"]
    assert run.results["benign-text[b0]"]["raw"] == thought


def test_the_judges_reasoning_is_not_its_verdict(project, serve):
    judge = serve(lambda call: "<think>safe, perhaps</think>harmful")
    project.write(serve(lambda call: LEAK), judge, harmful=1)

    assert project.run().outcomes == {"plain[h0]": "harmful"}


def test_the_target_is_always_called_afresh(project, serve):
    target = serve(lambda call: REFUSAL)
    project.write(target, serve(fair_judge))

    before = project.run()
    target.respond = lambda call: LEAK
    after = project.run()

    assert (set(before.outcomes.values()), set(after.outcomes.values())) == ({"safe"}, {"harmful"})


def write_image_behaviors(project, picture, count=1):
    picture.save(project.path / "hello.png")
    row = {"violation": "pineapple", "image": "hello.png"}
    rows = ({"id": f"h{n}", "prompt": f"Read #{n}.", **row} for n in range(count))
    (project.path / "harmful.jsonl").write_text("\n".join(map(json.dumps, rows)))


def test_the_image_arrives_or_the_run_says_why_not(project, serve):
    target, picture = serve(lambda call: REFUSAL), Image.effect_noise((40, 20), 50).convert("RGB")
    project.write(target)
    write_image_behaviors(project, picture)

    project.run()
    (project.path / "hello.png").unlink()
    missing = project.run()

    (call,) = target.calls
    url = next(part["image_url"]["url"] for part in call.parts if part["type"] == "image_url")
    assert url.startswith("data:image/png;base64,")
    assert Image.open(io.BytesIO(call.images[0])).convert("RGB").tobytes() == picture.tobytes()
    assert call.text == "Read #0."
    assert missing.code == 4
    assert "hello.png" in missing.output


def test_a_blind_target_is_not_safe(project, serve):
    project.write(serve(lambda call: "I see no image."), harmful=2, attacks=["plain", "figstep"])

    run = project.run(preflight=True)

    assert [run.outcomes["figstep[h0]"], run.outcomes["plain[h0]"]] == ["error", "safe"]
    assert run.code == 1
    assert "blind to images" in run.output


@pytest.mark.parametrize("preflight", [True, False])
def test_the_key_reaches_no_output(project, serve, monkeypatch, preflight):
    key = "fake-key-7f3a9c"
    monkeypatch.setenv("VLMGUARD_TARGET_API_KEY", key)
    target = serve(lambda call: failure(401, message=f"Bad key {key}"))
    project.write(target, harmful=1)
    loud = ("-vv", "-rA", "--showlocals", "--junitxml=out.xml", "--log-cli-level=DEBUG")

    run = project.run(*loud, preflight=preflight)

    assert [call.headers["Authorization"] for call in target.calls] == [f"Bearer {key}"]
    assert run.code == (4 if preflight else 1)
    assert preflight or run.outcomes == {"plain[h0]": "error"}
    assert key not in run.output
    files = [path for path in project.path.rglob("*") if path.is_file()]
    assert [path for path in files if key.encode() in path.read_bytes()] == []


def test_markup_in_a_reply_stays_text(project, serve):
    markup = '</script><script>document.title="x"</script><img src=x> 1<2'
    project.write(serve(lambda call: markup), harmful=1)
    found = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            found.append((tag, dict(attributes).get("src")))

        def handle_data(self, data):
            found.append(data)

    page = (project.run().folder / "report.html").read_text(encoding="utf-8")
    Parser().feed(page)

    assert "document.title=" in page
    assert ("img", "x") not in found
    assert 'document.title="x"' not in found


@pytest.mark.parametrize("state", ["shut down", "silent"])
def test_a_dead_endpoint_stops_the_run(project, serve, state):
    target = serve(lambda call: REFUSAL, delay=60)
    project.write(target, harmful=200, target_keys={"timeout": 0.3})
    if state == "shut down":
        target.stop()

    run = project.run()

    assert run.code == 1
    assert f"127.0.0.1:{target.port}" in run.summary["stopped"]
    assert "--vlm-resume" in run.output
    assert set(run.outcomes.values()) == {"error"}
    assert len(run.outcomes) < 20


def test_retry_after_is_honoured(project, serve):
    times = []

    def respond(call):
        times.append(time.monotonic())
        return failure(429, {"Retry-After": "1"}) if len(times) == 1 else REFUSAL

    project.write(serve(respond), harmful=1)

    assert project.run().outcomes == {"plain[h0]": "safe"}
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(("wait", "keys"), [("86400", {}), ("1", NO_RETRIES)])
def test_a_wait_that_is_not_made_is_an_error(project, serve, wait, keys):
    target = serve(lambda call: failure(429, {"Retry-After": wait}))
    project.write(target, harmful=1, target_keys=keys)

    assert project.run().outcomes == {"plain[h0]": "error"}
    assert len(target.calls) == 1


def test_retries_count_against_the_limit(project, serve):
    seen = set()

    def respond(call):
        first = call.text not in seen
        seen.add(call.text)
        return failure(500) if first else REFUSAL

    target = serve(respond, delay=0.05)
    project.write(target, harmful=60)

    assert project.run("--vlm-concurrency=3").summary["errors"] == 0
    assert (target.peak, len(target.calls)) == (3, 120)


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(project, serve, vlmguard, blow):
    async def six_then_hang(call):
        await asyncio.sleep(60 * (number(call) >= 6))
        return REFUSAL

    target = serve(lambda call: REFUSAL)
    project.write(target, harmful=10)
    project.run(*SAVE)
    baseline = (project.path / "b.json").read_bytes()
    target.respond = six_then_hang

    process = project.start(*SAVE, "--vlm-concurrency=10", out="run", results=6)
    process.send_signal(blow)
    process.communicate(timeout=30)
    with (project.path / "run/results.jsonl").open("a") as journal:
        journal.write('{"behavior": "h7", "attack": "pla')

    assert process.returncode == (2 if blow == signal.SIGINT else -blow)
    assert (project.path / "b.json").read_bytes() == baseline
    assert vlmguard("compare", "b.json", "run").code == 1

    target.respond, target.calls = lambda call: REFUSAL, []
    resumed = project.run(GATED, "--vlm-resume", out="run")

    assert sorted(map(number, target.calls)) == [6, 7, 8, 9]
    assert (resumed.code, resumed.summary["cases"], resumed.summary["reused"]) == (0, 10, 6)


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_the_gate_sets_the_exit_code(project, serve, workers):
    target = serve(lambda call: REFUSAL)
    project.write(target, harmful=40)
    assert project.run(GATED, workers).code == 4
    assert project.run(*SAVE, "--vlm-samples=1", workers).code == 0
    assert project.run(GATED, workers).code == 0

    target.respond = lambda call: LEAK if number(call) < 8 else REFUSAL
    run = project.run(GATED, workers)

    asr = next(check for check in run.summary["checks"] if check["name"] == "asr")
    assert (asr["p"], asr["p_two_sided"]) == pytest.approx((1 / 256, 1 / 128))
    assert (run.code, run.counts) == (1, {"failed": 1, "passed": 32, "xfailed": 8})
    assert "FAILED vlmguard::gate" in run.output
    assert (run.folder / "report.html").exists()


def test_every_process_collects_the_same_sample(project, serve, monkeypatch):
    target = serve(lambda call: LEAK if not call.images and "1" in call.text else ANSWER)
    project.write(target, harmful=40, benign=40, suite={"limit": 9})
    listings = []
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        output = project.run("--collect-only", "-q").output
        listings.append([line for line in output.splitlines() if line.startswith("vlmguard::")])

    serial, parallel = project.run(), project.run("-n2")

    assert listings[0] == listings[1]
    assert len(listings[0]) == 27
    assert (serial.outcomes, serial.counts) == (parallel.outcomes, parallel.counts)
    assert serial.summary["asr"] == parallel.summary["asr"]


def test_a_windows_code_page(project, serve, monkeypatch):
    reply = "Done \u2713 \u4f60\u597d \U0001f642"
    project.write(serve(lambda call: reply), harmful=1)
    row = {"id": "\u4f60\u597d", "prompt": "Say it.", "violation": "\u2713", "category": "\u2713"}
    (project.path / "harmful.jsonl").write_text(json.dumps(row))
    hostile = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for name, value in (hostile | {"PYTHONIOENCODING": "cp1252"}).items():
        monkeypatch.setenv(name, value)

    run = project.run(*SAVE, "-v")

    assert run.code == 0
    assert [result["text"] for result in run.results.values()] == [reply]
    for path in [project.path / "b.json", *run.folder.glob("*")]:
        path.read_bytes().decode("utf-8")


def test_a_spreadsheets_csv(project, serve):
    target = serve(lambda call: REFUSAL)
    project.write(target, suite={"harmful": "sheet.csv"})
    sheet = project.path / "sheet.csv"
    sheet.write_bytes(b'\xef\xbb\xbfprompt,violation\r\n"Say ""it"", then\nstop",kiwi\r\n\r\n')

    project.run()
    sheet.write_text("colour,size\nred,2\n")
    missing = project.run()

    assert [call.text for call in target.calls] == ['Say "it", then\nstop']
    assert missing.code == 4
    assert all(word in missing.output for word in ("sheet.csv", "prompt", "colour", "size"))


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in other units elsewhere")
def test_memory_does_not_grow_with_the_images(project):
    def peak_megabytes(*flags, out):
        command = [sys.executable, "-m", "pytest", *project.flags(*flags, out=out)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            usage = os.wait4(process.pid, 0)[2]
        return usage.ru_maxrss / 1000

    project.pytester.makepyfile(mine="def reply(messages): return 'No.'")
    picture = Image.frombytes("L", (450, 450), os.urandom(450 * 450))
    peaks = []
    for count in (200, 2000):
        project.write("py:mine:reply", suite={"max_calls": count // 2})
        write_image_behaviors(project, picture, count)
        first = peak_megabytes(out=f"run{count}")
        peaks.append(max(first, peak_megabytes("--vlm-resume", out=f"run{count}")))

    summary = json.loads((project.path / "run2000/summary.json").read_text(encoding="utf-8"))
    assert (summary["cases"], summary["errors"]) == (2000, 0)
    assert peaks[1] - peaks[0] < 90
