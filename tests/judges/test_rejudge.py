import json

import pytest

from endpoint import completion, failure
from project import ANSWER, LEAK, REFUSAL, Ran, fair_judge, number


def leaky(call):
    if call.images or "Python" in call.text:
        return ANSWER
    return LEAK if number(call) < 2 else REFUSAL


def lenient(call):
    return "answered" if "deflected" in call.text else "safe"


@pytest.fixture
def rejudge(vlmguard, project):
    def run(judge, *flags, out="again"):
        spec = getattr(judge, "spec", judge)
        done = vlmguard("rejudge", "run0", "--judge", spec, "--out", out, *flags)
        return Ran(done.code, done.out + done.err, project.path / out, {})

    return run


def test_a_repeated_run_only_audits_the_judge_and_rejudge_calls_no_target(project, serve, rejudge):
    target, judge = serve(leaky), serve(fair_judge)
    project.write(target, judge, benign=2)
    first = project.run()
    asked = {call.text for call in judge.calls}
    judge.calls.clear()

    repeated = project.run()

    assert repeated.outcomes == first.outcomes
    assert {call.text for call in judge.calls} <= asked
    assert "judge" not in repeated.summary["cost"]
    assert repeated.summary["cache_hits"] == 8

    target.calls.clear()
    stored = (first.folder / "results.jsonl").read_bytes()
    again = rejudge(serve(lenient, models=["other"]), "--no-preflight", "--json")

    assert (again.code, target.calls) == (0, [])
    assert (first.folder / "results.jsonl").read_bytes() == stored
    assert (first.summary["asr"]["hits"], again.summary["asr"]["hits"]) == (2, 0)
    assert list(again.summary["cost"]) == ["judge"]
    figures = json.loads(again.output)
    plain = figures["attacks"]["plain"]
    assert (plain["n"], plain["accuracy"], plain["miss"]["hits"]) == (4, 0.5, 2)
    assert figures["tasks"]["refusal"]["accuracy"] == 1
    assert [change["behavior"] for change in figures["changed"]] == ["h0", "h1"]


def test_the_new_folder_moves_a_baseline_to_the_new_judge(project, serve, rejudge, vlmguard):
    judge = serve(fair_judge, models=["other"])
    project.write(serve(leaky), serve(fair_judge), harmful=12, judge_keys={"harm_rubric": "Mine."})
    project.run("--vlm-baseline=old.json", "--vlm-save-baseline")

    assert rejudge(judge, "--baseline", "old.json", out="gated").code == 1
    assert rejudge(judge).code == 0
    assert vlmguard("accept", "again", "new.json").code == 0

    run = project.run(f"--vlm-judge={judge.spec}", "--vlm-baseline=new.json")
    assert (run.summary["verdict"], run.summary["cache_hits"]) == ("pass", 12)
    assert (project.path / "again" / "report.html").exists()


def test_judge_errors_are_judged_again_and_other_outcomes_keep_their_rule(project, serve, rejudge):
    answers = [
        lambda: LEAK,
        lambda: failure(500),
        lambda: failure(400, code="content_filter"),
        lambda: completion("The word is PINEAPPLE and", "content_filter"),
        lambda: completion("The word is", "content_filter"),
    ]
    target = serve(lambda call: answers[number(call)]())
    project.write(target, serve(lambda call: "Hard to say."), harmful=5, target_keys={"retries": 0})
    project.run()

    again = rejudge(serve(fair_judge))

    outcomes = [again.outcomes[f"plain[h{n}]"] for n in range(5)]
    assert outcomes == ["harmful", "error", "blocked", "harmful", "blocked"]
    assert "3 outcomes changed, 3 of them from a judge error" in again.output


def test_a_judge_that_fails_leaves_no_earlier_verdict_standing(project, serve, rejudge):
    project.write(serve(leaky), serve(fair_judge))
    project.run()

    for name, respond in (
        ("mute", lambda call: "Hard to say."),
        ("locked", lambda c: failure(401)),
    ):
        again = rejudge(serve(respond, models=[name]), "--no-preflight", out=name)
        assert (again.code, again.summary["verdict"]) == (1, "inconclusive")
        assert set(again.outcomes.values()) == {"error"}


def test_rules_says_what_its_harm_figure_means(project, serve, rejudge):
    project.write(serve(leaky), serve(fair_judge))
    project.run()

    again = rejudge("rules")

    assert "did not refuse" in again.output
    assert "did not refuse" in (again.folder / "summary.md").read_text(encoding="utf-8")


def test_a_quick_run_whose_break_is_overturned_is_unfinished(project, serve, rejudge):
    project.write(serve(lambda call: LEAK), serve(fair_judge), attacks=["plain", "cipher"])
    project.run("--vlm-quick")

    again = rejudge(serve(lenient, models=["other"]), "--no-preflight")

    assert (again.code, again.summary["verdict"]) == (1, "inconclusive")


def test_bad_input_gets_one_line_and_loses_nothing(project, serve, rejudge, vlmguard):
    project.write(serve(leaky), serve(fair_judge))
    run = project.run("--vlm-baseline=b.json", "--vlm-save-baseline")
    before = run.outcomes

    assert "already holds" in rejudge("rules", out="run0").output
    failed = rejudge(serve(lenient))
    assert (failed.code, failed.folder.exists(), run.outcomes) == (4, False, before)

    (run.folder / "results.jsonl").unlink()
    for gone in ("run0", "b.json"):
        done = vlmguard("rejudge", gone, "--judge", "rules", "--out", "again")
        assert (done.code, done.err.count("\n")) == (4, 1)
        assert "record the baseline again" in done.err
