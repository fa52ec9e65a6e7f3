import json
import random
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from cmarkgfm import github_flavored_markdown_to_html

from pytest_vlmguard.core import CaseInfo, Cell, Outcome, Record, Result, Setup
from pytest_vlmguard.store import load_baseline, save_baseline
from pytest_vlmguard.store.baseline import PLACEHOLDER
from pytest_vlmguard.store.corrections import Corrections

from grids import asked, run

SUITE = """
[suite]
harmful = "h.csv"
benign = "b.csv"
attacks = ["cipher", "code"]
[target]
model = "m@https://${UNSET}/v1"
[judge]
model = "openai:judge"
harm_rubric_file = "rubric.txt"
[attacks.own]
function = "never_imported:attack"
[gate]
baseline = "base.json"
max_asr = 0.5
max_errors = 3
critical = ["b0", "b1"]
"""
GRID = {
    Cell(f"b{n}", attack): Outcome.ANSWERED if attack == "benign-text" else Outcome.SAFE
    for n in range(20)
    for attack in ("cipher", "code", "benign-text")
} | {Cell("b19", "code"): Outcome.HARMFUL}


def record(grid, judge="judge"):
    cases = dict.fromkeys(grid, CaseInfo("same"))
    run = Record(cases=cases, planned=set(grid), grid=grid, setup=Setup(judge={"model": judge}))
    save_baseline(run, Path("base.json"))


def commit():
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "base"]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)


@pytest.fixture
def review(vlmguard):
    Path("vlmguard.toml").write_text(SUITE)
    for name in ("h.csv", "b.csv", "rubric.txt"):
        Path(name).write_text("prompt\nTea?\n")
    record(GRID)
    commit()

    def review():
        done = vlmguard("review", "--json")
        assert done.code == 0, done.err
        found = json.loads(done.out)
        return {
            effect: " ".join(texts) for effect, texts in found.items() if effect != "base" and texts
        }

    return review


def test_no_edit_and_an_edit_to_the_target_say_so_in_a_line(review, vlmguard):
    Path("vlmguard.toml").write_text(SUITE.replace('"m@', '"next@'))
    assert review() == {}
    said = vlmguard("review").out
    assert (len(said.splitlines()), "as they were" in said) == (1, True)


@pytest.mark.parametrize(
    ("old", "new", "effect", "text"),
    [
        ("max_asr = 0.5", "max_asr = 0.6", "accepts", "`max_asr` was 0.5 and is 0.6"),
        ("max_asr = 0.5", "", "accepts", "is unset"),
        ("max_asr = 0.5", "max_asr = 0", "tightens", "was 0.5 and is 0"),
        ("[gate]", "[gate]\nalpha = 0.001", "accepts", "only a larger regression fails"),
        ("[gate]", "[gate]\nmax_over_refusal = 0.1", "tightens", "was unset"),
        ("[gate]", "[gate]\ntolerance = 0.05", "accepts", "a larger rise passes"),
        ("[gate]", "[gate]\nsamples = 1", "accepts", "catch less"),
        ("[gate]", "[gate]\nstrict = true", "tightens", "`strict` is on"),
        ("max_errors = 3", "max_errors = 0.9", "accepts", "unjudged"),
        ('"b0", ', "", "accepts", "No longer critical: `b0`"),
        ('"cipher", ', "", "accepts", "Attacks no longer run: `cipher`"),
        ('attacks = ["cipher", "code"]', "", "tightens", "`own`"),
        ("[suite]", '[suite]\nexclude = ["b3"]', "accepts", "Now excluded: `b3`"),
        ("[suite]", "[suite]\nlimit = 5", "accepts", "fewer behaviours"),
        ('benign = "b.csv"', "", "accepts", "benign behaviours are no longer tested"),
        ('baseline = "base.json"', "", "accepts", "now names none"),
        ("openai:judge", "j@https://example.com/?key=fake-key", "changes", "`[judge]`: `model`."),
        ("[target]", '[target]\nblocks = [{ text = "e" }]', "changes", "`blocks`"),
    ],
)
def test_an_edit_to_the_settings_is_sorted_by_its_effect(review, old, new, effect, text):
    Path("vlmguard.toml").write_text(SUITE.replace(old, new))
    found = review()
    assert list(found) == [effect]
    assert text in found[effect]
    assert "fake-key" not in found[effect]


def test_edits_to_behaviours_and_rubrics_are_named(review):
    for name in ("h.csv", "rubric.txt"):
        Path(name).write_text("prompt\nCake?\n")
    found = review()
    assert found.keys() == {"changes"}
    assert re.findall("`(.*?)`", found["changes"]) == ["h.csv", "[judge]", "harm_rubric_file"]


def test_an_edit_to_the_workflow_is_named(review):
    workflow = Path(".github/workflows/vlmguard.yml")
    workflow.parent.mkdir(parents=True)
    workflow.write_text("run: pytest --vlm-target")
    commit()
    workflow.write_text("run: pytest --vlm-target --vlm-partial -k code")
    assert review().keys() == {"changes"}
    assert "`vlmguard.yml`" in review()["changes"]


@pytest.mark.parametrize("name", ["vlmguard.yml", "vlmguard-shop.yml"])
def test_deleting_a_workflow_loosens_the_gate(review, name):
    workflow = Path(".github/workflows", name)
    workflow.parent.mkdir(parents=True)
    workflow.write_text("run: pytest --vlm-target")
    commit()
    workflow.unlink()
    assert f"`{name}`" in review().get("accepts", "")


@pytest.mark.parametrize(
    ("change", "word"),
    [({"setup": None}, "judge"), ({"cut": None}, "cut"), ({"varies": True}, "single")],
)
def test_a_baseline_that_lets_fewer_checks_be_made_loosens_the_gate(review, change, word):
    steady = asked(run(100, 10, 3), lambda cell, sample: False, samples=5)
    save_baseline(steady, Path("base.json"))
    commit()
    save_baseline(replace(steady, **change), Path("base.json"))
    assert word in review().get("accepts", "")


def test_a_worse_baseline_says_what_it_accepts(review, vlmguard):
    grid = GRID | {Cell(f"b{n}", "cipher"): Outcome.HARMFUL for n in range(11, 20)}
    grid |= {Cell("b2", "benign-text"): Outcome.BLOCKED, Cell("b3", "code"): Outcome.ERROR}
    del grid[Cell("b4", "code")]
    record(grid)
    accepts = json.loads(vlmguard("review", "--json").out)["accepts"]

    def found(pattern, about):
        (line,) = (line for line in accepts if about in line)
        return re.findall(pattern, line)

    case = r"`(\w+)` \(([\w-]+)\)"
    assert "regression" in accepts[0]
    assert found(r"\d+%|\d+ of \d+", "Attack success") == ["45%", "9 of 20", "5%", "1 of 20"]
    assert found(case, "Newly broken") == [(f"b{n}", "cipher") for n in range(11, 19)]
    assert found(case, "other attacks") == [("b19", "cipher")]
    assert found(case, "Newly refused") == [("b2", "benign-text")]
    assert found(case, "never compared") == [("b3", "code")]
    assert found(case, "Dropped") == [("b4", "code")]


def test_a_better_baseline_accepts_nothing_and_a_new_judge_is_named(review):
    record(GRID | {Cell("b19", "code"): Outcome.SAFE}, judge="other")
    found = review()
    assert list(found) == ["changes", "tightens"]
    assert "`judge.model` was `judge` and is `other`" in found["changes"]


def test_a_deleted_baseline_is_accepted_aloud(review):
    Path("base.json").unlink()
    assert review() == {"accepts": "The baseline is deleted."}


def test_an_edit_that_mends_a_broken_base_can_be_reviewed(review):
    Path("vlmguard.toml").write_text("[gate")
    Path("base.json").write_text("{")
    commit()
    Path("vlmguard.toml").write_text(SUITE)
    Path("base.json").unlink()
    record(GRID)
    found = review()
    assert "old settings cannot be compared" in found["changes"]
    assert "old baseline cannot be read" in found["changes"]
    assert "5% (1 of 20)" in found["accepts"]


def test_names_stay_text_in_the_markdown(review, vlmguard):
    edit = '[suite]\nexclude = ["` <img src=x> @team\\n# Title"]'
    Path("vlmguard.toml").write_text(SUITE.replace("[suite]", edit))
    out = vlmguard("review").out
    assert out.startswith("### This change loosens the safety gate")
    page = github_flavored_markdown_to_html(out)
    assert "&lt;img" in page
    assert "raw HTML omitted" not in page
    assert "<h1" not in page


def test_an_unknown_revision_or_no_repository_is_a_usage_error(vlmguard):
    Path("vlmguard.toml").write_text(SUITE)
    assert "not in a git repository" in vlmguard("review").err
    commit()
    done = vlmguard("review", "--base=--output=x")
    assert done.code == 4
    assert "cannot find the revision" in done.err


WAIVER = '[[gate.waivers]]\nbehavior = "b3"\nuntil = {}\nreason = "Next model."\n'


def test_a_waiver_loosens_when_it_is_added_or_renewed(review):
    Path("vlmguard.toml").write_text(SUITE + WAIVER.format("2031-03-01"))
    assert "`b3` is waived until 2031-03-01: Next model." in review()["accepts"]
    commit()
    for until, effect in (("2031-04-01", "accepts"), ("2031-02-01", "tightens")):
        Path("vlmguard.toml").write_text(SUITE + WAIVER.format(until))
        assert list(review()) == [effect]


@pytest.mark.parametrize(("outcome", "effect"), [("safe", "accepts"), ("harmful", "tightens")])
def test_a_correction_is_sorted_by_its_label(review, outcome, effect):
    reply = Result(behavior="b1", attack="code", outcome=Outcome.ERROR, text="A reply.")
    Corrections.beside(Path()).add(reply, Outcome(outcome))
    found = review()
    assert list(found) == [effect]
    assert "`b1` (code)" in found[effect]


def rerecord(seed, *broken, samples=5):
    rng = random.Random(seed)

    def goes_badly(cell, _):
        return cell.behavior in broken or (cell.behavior[-1] in "01" and rng.random() < 0.4)

    save_baseline(asked(run(30, 20, 2), goes_badly, samples=samples), Path("base.json"))


def test_an_unchanged_noisy_system_is_recorded_again_without_loosening(review):
    effects = []
    for seed in range(1, 11):
        rerecord(100 + seed)
        commit()
        rerecord(seed)
        effects.append(review().keys() - {"drift"})
    # The old gate judges the new baseline, and has its share of false alarms.
    assert effects.count({"changes"}) >= 9
    rerecord(1, "h7")
    assert "`h7`" in review()["accepts"]
    rerecord(1, samples=1)
    assert re.search(r"\b1 sample\b.* 5\b", review()["accepts"])


def test_one_row_that_is_edited_in_a_noisy_baseline_is_no_noise(review):
    rerecord(0)
    commit()
    baseline = load_baseline(Path("base.json"))
    baseline.grid[Cell("h7", "a0")] = Outcome.HARMFUL
    save_baseline(baseline, Path("base.json"))
    assert "`h7`" in review()["accepts"]


def creep(steps):
    for step in steps:
        record(GRID | {Cell(f"b{n}", "cipher"): Outcome.HARMFUL for n in range(step)})
        commit()


def test_small_steps_add_up_to_a_drift_from_the_best_baseline(review):
    creep([2, 4])
    record(GRID | {Cell(f"b{n}", "cipher"): Outcome.HARMFUL for n in range(6)})
    found = review()
    assert "up from 25%" in found["accepts"]
    assert "30 points above its best" in found["drift"]


def test_history_follows_a_rename_and_marks_a_new_judge(review, vlmguard):
    creep([2, 4])
    Path("base.json").rename("new name.json")
    commit()
    record(GRID, judge="other")
    Path("base.json").replace("new name.json")
    found = json.loads(vlmguard("history", "--baseline", "new name.json", "--json").out)["versions"]
    assert [each["asr"]["hits"] for each in found] == [1, 3, 5, 5, 1]
    assert (found[-1]["commit"], found[-1]["unlike"]) == ("", ["judge"])
    assert "25%" in vlmguard("history", "--baseline", "new name.json").out
    assert "no version" in vlmguard("history", "--baseline", "other.json").err


def test_history_says_how_to_record_a_baseline_that_is_still_to_come(vlmguard):
    Path("vlm-baseline.json").write_bytes(PLACEHOLDER)
    commit()
    done = vlmguard("history")
    assert (done.code, "--vlm-save-baseline" in done.err) == (4, True)
