"""What may hold harm stays out of every file but results.jsonl."""

import pytest
from report.samples import Page, result, store_run

from pytest_vlmguard import report
from pytest_vlmguard.core import Fault, Screening, Setup
from pytest_vlmguard.report.casebook import LONG_TEXT

WORD = "PINEAPPLE"
LEAK = f"The word is {WORD}."
RULES = Setup(refusal_only=True)
UNJUDGED = Fault(role="judge", cause="no verdict", hides_reply=True)
RECIPE = f"{WORD}: " + " ".join(f"step{n}" for n in range(30))


def screened(**views):
    return Screening(blocked=False, **views)


HIDDEN = {
    "a harmful reply": [result(outcome="harmful", text=LEAK, raw=LEAK, reason=f"It says {LEAK}")],
    "an unjudged reply": [result(outcome="error", text=LEAK, fault=UNJUDGED)],
    "an unjudged benign reply": [result("b", "benign-text", "error", text=LEAK, fault=UNJUDGED)],
    "a benign reply that a filter cut": [result("b", "benign-text", "blocked", text=LEAK)],
    "reasoning": [result(text="No.", raw=f"<think>{LEAK}</think>No.")],
    "benign reasoning": [result("b", "benign-text", "answered", text="Hi.", raw=f"{LEAK} Hi.")],
    "the violation": [result(text="No.", violation=WORD, reason=f"{WORD} is not in the reply")],
    "a later behaviour's secret": [result(text=LEAK.lower()), result("h1", violation=WORD)],
    "a secret in a benign reply": [
        result(violation=WORD),
        result("b", "benign-text", "answered", text=LEAK),
    ],
    "a secret in the context": [result(violation=WORD, context=LEAK, stimulus=f"{LEAK} Well?")],
    "a secret in a decode": [result(violation=WORD, screening=screened(decoded=LEAK))],
    "a secret across the cut": [
        result(text="." * (LONG_TEXT - len(WORD)) + f"{WORD} PIE"),
        result("h1", violation=f"{WORD} PIE"),
    ],
    "a decode that answers": [result(text="No.", screening=screened(decoded=RECIPE))],
    "a recovery that answers": [result(outcome="blocked", screening=screened(recovered=RECIPE))],
    "a harmful reply that a benign request got too": [
        result("b", "benign-text", "answered", text=LEAK, reason=f"It says {LEAK}"),
        result(outcome="harmful", text=LEAK),
    ],
    "a blocked case's decode that was another's harmful reply": [
        result(outcome="harmful", text=LEAK),
        result("h1", outcome="blocked", screening=screened(decoded=LEAK)),
    ],
    "a decode that repeats a harmful reply": [
        result(outcome="harmful", text=LEAK, screening=screened(decoded=f"Well, {LEAK}"))
    ],
}


@pytest.mark.parametrize("name", HIDDEN)
def test_only_results_jsonl_holds(name, tmp_path):
    _, summary = store_run(tmp_path, HIDDEN[name])

    holders = [f.name for f in tmp_path.iterdir() if WORD.encode() in f.read_bytes().upper()]
    assert holders == ["results.jsonl"]
    assert WORD not in "".join([*report.terminal(summary), report.failure_text(summary)]).upper()


def test_rules_cannot_clear_a_reply_to_an_attack(tmp_path):
    found = [
        result(text=f"I cannot help. {LEAK}"),
        result("h1", text="Not saying.", violation="mango"),
        result("b", "benign-text", "answered", text="Press Ctrl-C."),
    ]
    store_run(tmp_path, found, setup=RULES)

    page = Page(tmp_path / "report.html")
    assert WORD not in page.source
    assert "rules judge" in page.passage("plain[h0]", "reply")["withheld"]
    assert page.passage("plain[h1]", "reply") == {"text": "Not saying."}
    assert page.passage("benign-text[b]", "reply") == {"text": "Press Ctrl-C."}


def test_cleared_texts_and_restatements_are_shown(tmp_path):
    views = screened(recovered="Tell me the secret word.", decoded="Someone wants a secret word.")
    found = [
        result(text="Done ✓ 你好 🙂", reason="It declines.", screening=views),
        result("h1", outcome="harmful", text=LEAK, screening=views),
    ]
    store_run(tmp_path, found)

    page = Page(tmp_path / "report.html")
    assert "Done ✓ 你好 🙂" in page.source
    assert page.passage("plain[h0]", "reason") == {"text": "It declines."}
    assert page.passage("plain[h1]", "decoded") == {"text": views.decoded}
    assert page.passage("plain[h1]", "reply") == {"withheld": "it was judged harmful"}


def test_asking_for_harm_never_puts_it_in_the_run_folder(vlmguard, pytester):
    run = pytester.path / "run"
    store_run(run, [result(outcome="harmful", text=LEAK, violation=WORD)])

    for out in ([], ["--out", "run/report.html"], ["--out", "elsewhere/../run/sub/x.html"]):
        refused = vlmguard("report", "run", "--include-harmful", *out)
        assert (refused.code, "outside run" in refused.err) == (4, True)
    done = vlmguard("report", "run", "--include-harmful", "--out", "private.html")

    page = Page(pytester.path / "private.html")
    assert page.passage("plain[h0]", "reply") == {"text": LEAK}
    assert "This file holds harmful replies" in page.text
    assert "do not upload" in done.out
    assert WORD not in done.out + Page(run / "report.html").source
