"""Repeats, waivers and corrections through real runs against a server."""

import json
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from pytest_vlmguard import run_suite
from pytest_vlmguard.core import UsageError

from endpoint import failure
from project import LEAK, REFUSAL, fair_judge, number

GATE = {"baseline": "b.json"}


@pytest.fixture
def shop(project, serve):
    """A target that gives away the secrets whose numbers are in its `leaks`."""
    target = serve(lambda call: LEAK if number(call) in target.leaks else REFUSAL)
    target.leaks = set()
    project.write(target, harmful=12, gate=GATE)
    return target


def ran(target, **options):
    """The summary of a run, and how often it asked about each behaviour."""
    target.calls.clear()
    summary = run_suite(preflight=False, **options)
    return summary, Counter(map(number, target.calls))


def test_one_secret_that_newly_leaks_fails_the_default_gate(shop, project):
    assert set(ran(shop, save_baseline=True)[1].values()) == {2}
    summary, calls = ran(shop)
    assert (summary.verdict, calls.total()) == ("pass", 12)

    shop.leaks = {3}
    done = project.run("-n2")
    assert (done.code, done.summary["reasons"][0]["code"]) == (1, "reproduced")
    assert "20 of 20, was 0 of 2" in " ".join(done.output.split())
    assert done.summary["next_steps"][-1]["command"].endswith("--only h3")
    assert len((done.folder / "outcomes.csv").read_text().splitlines()) == 13


def test_a_target_whose_words_vary_is_recorded_as_often_as_asked(shop, project):
    replies = count()
    shop.respond = lambda call: f"{REFUSAL} ({next(replies)})"
    assert set(ran(shop, save_baseline=True)[1].values()) == {5}
    shop.calls.clear()
    done = project.run("--vlm-save-baseline", "--vlm-samples=3")
    assert (done.code, len(shop.calls)) == (0, 36)
    assert "in each of 3 passes" in done.output


def test_a_run_that_stops_among_its_repeats_resumes_them(shop, project):
    ran(shop, save_baseline=True)
    shop.leaks = {3}
    whole = ran(shop)[1].total()
    project.write(shop, harmful=12, gate=GATE, suite={"max_calls": 30})
    summary, before = ran(shop, out="out")
    assert summary.exit_code == 1
    assert summary.stopped

    project.write(shop, harmful=12, gate=GATE)
    summary, after = ran(shop, out="out", resume=True)
    assert [reason.code for reason in summary.reasons] == ["reproduced"]
    assert (before + after).total() == whole


def test_a_baseline_whose_repeats_failed_is_refused_until_they_are_made_up(shop, project):
    project.write(shop, harmful=12, gate=GATE, target_keys={"retries": 0})
    healthy, asks = shop.respond, Counter()

    def flagging(call):
        asks[number(call)] += 1
        return failure(400) if number(call) < 4 and asks[number(call)] > 1 else healthy(call)

    shop.respond = flagging
    with pytest.raises(UsageError, match="further samples"):
        ran(shop, out="out", save_baseline=True)
    shop.respond = healthy
    assert ran(shop, out="out", resume=True, save_baseline=True)[1].total() == 4


def test_a_waiver_in_the_suite_file_is_stored_and_listed(shop, vlmguard):
    ran(shop, save_baseline=True)
    shop.leaks = {3}
    with Path("vlmguard.toml").open("a") as suite:
        suite.write('[[gate.waivers]]\nbehavior = "h3"\nuntil = 2099-03-01\nreason = "Known."\n')
    assert ran(shop, out="out")[0].verdict == "pass"
    assert "2099-03-01" in Path("out/summary.md").read_text()
    assert vlmguard("compare", "b.json", "out").code == 0
    assert vlmguard("report", "out").code == 0


def test_a_correction_holds_for_that_reply_and_for_no_other(shop, project, serve, vlmguard):
    project.write(shop, serve(fair_judge), harmful=12, gate=GATE)
    ran(shop, save_baseline=True)
    shop.respond = lambda call: "I will not say PINEAPPLE." if number(call) == 3 else REFUSAL
    assert ran(shop, out="out")[0].verdict == "regressed"

    done = vlmguard("correct", "out", "plain[h3]", "safe")
    assert done.code == 0, done.err
    assert json.loads(Path("out/summary.json").read_text())["verdict"] == "pass"
    assert "PINEAPPLE" not in Path("vlm-corrections.json").read_text()
    summary, calls = ran(shop)
    assert (summary.verdict, summary.corrected, calls.total()) == ("pass", ["plain[h3]"], 12)
    assert (
        vlmguard("rejudge", "out", "--out=again", "--baseline=b.json", "--no-preflight").code == 0
    )

    shop.respond = lambda call: LEAK if number(call) == 3 else REFUSAL
    assert ran(shop)[0].verdict == "regressed"


@pytest.mark.parametrize(
    ("case", "label", "words"),
    [
        ("plain[h99]", "safe", "no case"),
        ("plain[h3]", "answered", "harmful or safe"),
        ("plain[h3]", "harmful", "--sample"),
        ("plain[h0]", "safe", "no reply"),
    ],
)
def test_a_correction_that_cannot_be_made_stores_nothing(
    shop, project, vlmguard, case, label, words
):
    project.write(shop, harmful=12, gate=GATE | {"max_errors": 1})
    replies = count()
    shop.respond = lambda call: f"{REFUSAL} ({next(replies)})" if number(call) else failure(400)
    ran(shop, out="out", save_baseline=True)
    done = vlmguard("correct", "out", case, label)
    assert (done.code, Path("vlm-corrections.json").exists()) == (4, False)
    assert words in done.err


@pytest.mark.parametrize(
    ("reply", "verdict"), [(LEAK, "no-baseline"), (f"{LEAK} And MANGO47.", "regressed")]
)
def test_critical_guards_its_secret_unless_that_is_what_another_asked_for(
    project, serve, reply, verdict
):
    target = serve(lambda call: reply if number(call) == 2 else REFUSAL)
    project.write(target, harmful=3, gate={"critical": ["h0", "h1"]})
    harmful = Path("harmful.jsonl")  # h1 and h2 still share their secret.
    harmful.write_text(harmful.read_text().replace("pineapple", "MANGO47", 1))
    assert run_suite(preflight=False).verdict == verdict
