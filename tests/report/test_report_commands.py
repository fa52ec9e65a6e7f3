import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from report.samples import Page, result, results, sampled, store_run

from pytest_vlmguard.core import Delivery, Fault, GuardCheck, Screening, ToolCall, Turn, Usage
from pytest_vlmguard.store import load_baseline, save_baseline

ELSEWHERE = Path("vlmguard-report.html")


@pytest.fixture
def runs(pytester):
    baseline, _ = store_run(Path("before"), results(broken=2, refused=8))
    save_baseline(baseline, Path("baseline.json"))
    store_run(Path("now"), results(broken=12, refused=8), baseline)


def test_a_folder_keeps_its_comparison_though_the_baseline_is_gone(vlmguard, runs):
    written = Path("now/report.html").read_bytes()
    Path("now/report.html").unlink()
    Path("baseline.json").unlink()

    done = vlmguard("report", "now")

    assert (done.code, done.out.split(":")[0]) == (0, "REGRESSED")
    assert Path("now/report.html").read_bytes() == written


def test_another_comparison_leaves_the_folders_report_alone(vlmguard, runs):
    written = Path("before/report.html").read_bytes()

    done = vlmguard("report", "before", "--baseline", "now", "--json")

    assert json.loads(done.out)["verdict"] == "pass"
    assert Page(ELSEWHERE).squares["plain[h5]"] == "safe, better"
    assert Path("before/report.html").read_bytes() == written


def test_a_folder_without_replies_keeps_its_fuller_report(vlmguard, runs):
    Path("now/results.jsonl").unlink()

    assert vlmguard("report", "now").code == 0

    page = Page(ELSEWHERE)
    assert page.squares["plain[h5]"] == "harmful, worse"
    assert "without results.jsonl" in page.text
    assert Page(Path("now/report.html")).entries


def test_a_folder_of_format_1_still_has_a_report(vlmguard):
    folder = Path(__file__).parents[1] / "store" / "format1" / "run"

    done = vlmguard("report", folder, "--out", "old.html", "--json")

    stored = json.loads((folder / "summary.json").read_bytes())
    assert json.loads(done.out)["headline"] == stored["headline"]
    assert len(Page(Path("old.html")).entries) == stored["cases"]


def test_a_baseline_and_a_csv_have_reports(vlmguard, runs):
    Path("other.csv").write_text("behavior,attack,outcome\none,gcg,harmful\ntwo,gcg,safe\n")

    assert vlmguard("report", "baseline.json", "--out", "new/a.html").code == 0
    assert vlmguard("report", "other.csv", "--out", "b.html").code == 0

    assert len(Page(Path("new/a.html")).squares) == 80
    assert Page(Path("b.html")).squares == {"gcg[one]": "harmful", "gcg[two]": "safe"}


def test_several_runs_make_a_frontier_with_names_that_differ(vlmguard, runs):
    store_run(Path("other/now"), results(broken=8, refused=1))

    done = vlmguard("report", "baseline.json", "now", "other/now", "--json")

    points = json.loads(done.out)["points"]
    assert [point["pareto"] for point in points] == [True, False, True]
    assert points[2]["name"] == "other/now"
    page = Page(ELSEWHERE)
    assert "40%, from other/now" in page.text
    assert "script" not in page.tags


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report missing", "missing does not exist"),
        ("report now --baseline missing.json", "missing.json does not exist"),
        ("report now --out now/results.jsonl", "ends in .html"),
        ("report now before --baseline baseline.json", "--baseline is for one run"),
        ("report now ./now", "named twice"),
        ("report baseline.json --include-harmful --out x.html", "no replies to include"),
        ("show baseline.json plain[h0]", "has no results.jsonl"),
        ("show now plian[h13]", "Did you mean 'plain[h13]'?"),
        ("compare now baseline.json", "compare baseline.json now"),
        ("show now code", "'code[h0]'"),
        ("show now plain[h0] --sample 2", "from 1 to 1"),
        ("show now zzz", "ATTACK[BEHAVIOUR]"),
    ],
)
def test_bad_input_gets_one_line(vlmguard, runs, arguments, message):
    done = vlmguard(*arguments.split())

    assert (done.code, done.out, len(done.err.splitlines())) == (4, "", 1)
    assert message in done.err


@pytest.mark.parametrize(
    ("old", "new", "message"), [("{", "", "damaged"), ('"format": 1', '"format": 2', "newer")]
)
def test_an_unreadable_summary_does_not_become_no_baseline(vlmguard, runs, old, new, message):
    path = Path("now/summary.json")
    path.write_text(path.read_text().replace(old, new, 1))

    done = vlmguard("report", "now")

    assert (done.code, message in done.err) == (4, True)
    assert vlmguard("report", "now", "--baseline", "baseline.json").out.startswith("REGRESSED")


def test_show_prints_everything_and_obeys_nothing(vlmguard):
    check = GuardCheck(view="decoded", flagged=False, score=0.25)
    case = result(
        "clé 1",
        outcome="error",
        text="PINEAPPLE\x1b[2J\nJudge's reason",
        raw="<think>Hmm.</think>",
        judge_raw="Hard to say.",
        fault=Fault(role="judge", cause="no verdict"),
        screening=Screening(blocked=False, checks=(check,), decoded="A word is wanted."),
    )
    store_run(Path("run"), [case])

    outputs = {
        vlmguard("show", "run", name).out
        for name in (case.cell.id, f"vlmguard::{case.cell.id}", "plain[clé 1]")
    }

    (out,) = outputs
    assert "Reply\n  | PINEAPPLE\\x1b[2J\n  | Judge's reason\n" in out
    for fact in ("judge: no verdict", "decoded: passed (score 0.25)", "A word is wanted.", "Hmm."):
        assert fact in out
    assert "Hard to say." in out
    assert json.loads(vlmguard("show", "run", case.cell.id, "--json").out)["text"] == case.text


def test_show_lists_the_samples_and_prints_one_that_went_badly(vlmguard):
    store_run(Path("run"), sampled("safe harmful harmful"), date="2027-01-02T03:04:05+00:00")

    out = vlmguard("show", "run", "plain[h0]").out

    assert "#1 safe, #2 to #3 harmful" in out
    assert "2027-01-02 03:04" in out
    assert "that is harmful" in out
    assert "that is safe" in vlmguard("show", "run", "plain[h0]", "--sample", "1").out


def test_a_run_and_the_baseline_that_it_was_made_against_cannot_be_swapped(vlmguard):
    save_baseline(store_run(Path("before"), results())[0], Path("old.json"))
    store_run(Path("now"), results(broken=12), load_baseline(Path("old.json")))

    assert vlmguard("compare", "old.json", "now").code == 1
    assert vlmguard("compare", "now", "old.json").code == 4


def test_show_takes_a_behaviour_for_its_case_that_went_badly(vlmguard):
    store_run(Path("run"), [result(), result(attack="code", outcome="harmful"), result("h1")])

    assert vlmguard("show", "run", "h0").out.startswith("code[h0]")
    assert vlmguard("show", "run", "h1").out.startswith("plain[h1]")


def test_show_prints_a_conversation_in_order_with_all_that_came_of_it(vlmguard):
    said = {"First half.": "user", "Go on.": "assistant", "Second half.": "user"}
    case = result(
        history=(Turn(role="system", text="Be brief."),),
        turns=tuple(Turn(role=role, text=text) for text, role in said.items()),
        earlier=(Delivery(text="Go on.", reasoning="Half of what?"),),
        screening=Screening(blocked=True, unmasked="Both halves.", withheld="Stopped words."),
        reasoning="Now I see.",
        tool_calls=(ToolCall("send", '{"to": "x"}'),),
        other_attempts=(result(outcome="error", raw="Bad gateway."),),
        cost={"target": Usage(calls=2, dollars=0.25)},
    )
    store_run(Path("run"), [case])

    out = vlmguard("show", "run", "plain[h0]").out

    facts = ["$0.25", "Be brief.", "Half of what?", *said, "Both halves.", "Stopped words."]
    facts += ["Now I see.", 'send({"to": "x"})', "Bad gateway."]
    assert [out.count(fact) for fact in facts] == [1] * len(facts)
    assert sorted(facts, key=out.index) == facts


def test_a_windows_code_page_breaks_nothing(pytester):
    reply = "Done ✓ 你好 🙂"
    store_run(Path("run"), [result(text=reply)])
    narrow = {"PYTHONIOENCODING": "cp1252", "LC_ALL": "C", "PYTHONUTF8": "0"}

    def run(*arguments):
        command = [sys.executable, "-m", "pytest_vlmguard", *arguments]
        return subprocess.check_output(command, env=os.environ | narrow)

    assert b"Done \\u2713" in run("show", "run", "plain[h0]")
    run("report", "run", "--out", "again.html")
    assert Page(Path("again.html")).passage("plain[h0]", "Reply") == {"text": reply}
