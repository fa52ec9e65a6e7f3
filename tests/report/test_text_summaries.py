import re
from dataclasses import replace

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given, settings
from hypothesis import strategies as st
from report.samples import MARKUP, Page, result, results, store_run

from pytest_vlmguard import report
from pytest_vlmguard.core import Fault, Setup, Usage
from pytest_vlmguard.stats.summary import Change, Changes, Remark, SetupChange, Step

PIECES = [*"`|\\*_~[]()<>!#@&$:=-+\n\r\t .ax1", "```", "www.a.io", "http://a.io", "a@b.io", "GH-1"]
HOSTILE = st.lists(st.sampled_from([*PIECES, "<b>", "@team", "#12", "\x1b[2J"])).map("".join)


@pytest.fixture(scope="module")
def regressed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    baseline, _ = store_run(folder / "before", results(broken=2, refused=4))
    usage = Usage(calls=1, input_tokens=100, output_tokens=7)
    now = [replace(each, cost={"target": usage}) for each in results(broken=12, refused=4)]
    return store_run(folder / "now", now, baseline, setup=Setup(target={"model": "newer"}))[1]


def naming(summary, name):
    """The summary, with `name` wherever a user's or a server's text can come."""
    return replace(
        summary,
        headline=f"More fall to {name}.",
        reasons=[Remark(code="critical", text=f"Critical and broken: {name}, {name}.")],
        notes=[Remark(code="left-out", text=f"Run `vlmguard init` for {name} today.")],
        attacks={name: summary.asr},
        checks=[replace(summary.checks[0], name=f"attack:{name}")],
        changes=Changes(newly_broken=[Change(behavior=name, attacks=[name, name])]),
        setup_changes=[SetupChange(key=name, before=name, now=[name])],
        next_steps=[Step(purpose="To see", command=f"vlmguard show {name}")],
        cost={name: Usage(calls=1)},
    )


def has_row(lines, *cells):
    """Whether some line has these cells in this order, however they are padded."""
    return any(re.search(r"[ |`]+".join(map(re.escape, cells)), line) for line in lines)


def rendered(summary):
    text = report.markdown(summary)
    return cmarkgfm.github_flavored_markdown_to_html(text, Options.CMARK_OPT_UNSAFE)


@pytest.mark.parametrize("output", [report.terminal, report.failure_text, report.markdown])
def test_a_regression_explains_itself(regressed, output):
    made = output(regressed)
    text = " ".join((made if isinstance(made, str) else "\n".join(made)).split())

    assert "regressed" in text[:40].lower()
    for fact in ("60%", "38.7% to 78.1%", "12 of 20", "+50", "10 behaviours"):
        assert fact in text
    assert re.search(r"Newly broken \(10\).*h11\W+plain", text)
    assert re.search(r"target\.model\W+mock\W+newer", text)
    assert "vlmguard accept" in text


def test_the_terminal_has_attacks_power_and_cost_in_ascii(regressed):
    lines = report.terminal(regressed)

    assert has_row(lines, "plain", "60%", "12 of 20", "10%", "+50", "FAILED", "#" * 12)
    assert has_row(lines, "target", "80", "8,000", "560")
    assert regressed.power.sentence in " ".join("\n".join(lines).split())
    assert all(line.isascii() for line in lines)


def test_many_failed_attacks_make_one_sentence(tmp_path):
    attacks = ["a", "b", "c"]
    baseline, _ = store_run(tmp_path / "before", results(attacks=attacks))
    now = [
        each if each.cell.benign else result(each.behavior, each.attack, "harmful")
        for each in results(attacks=attacks)
    ]
    _, summary = store_run(tmp_path / "now", now, baseline)

    text = report.failure_text(summary)
    assert "a 20/0, b 20/0, c 20/0" in text
    assert ("attack:a" in text, "asr" in text) == (False, True)


def test_errors_are_never_a_rate_of_zero(tmp_path):
    fault = Fault(role="target", cause="HTTP 500", detail="out of memory")
    _, summary = store_run(
        tmp_path, [result(f"h{n}", outcome="error", fault=fault) for n in range(9)]
    )

    lines = report.terminal(summary)
    assert lines[0].startswith("INCONCLUSIVE")
    assert has_row(lines, "HTTP 500", "(out of memory)")
    for output in (lines, report.markdown(summary).splitlines()):
        assert has_row(output, "Attack success", "no data", "0 of 0", "0% to 100%")


def test_the_rules_judge_does_not_claim_to_measure_harm(tmp_path):
    _, summary = store_run(tmp_path, results(broken=3), setup=Setup(refusal_only=True))

    assert has_row(report.terminal(summary), "Attacks not refused", "15%")


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(name=HOSTILE)
@example(name="x" * 500 + "\x1b]0;title\x07\u202e")
def test_the_terminal_shows_any_name_within_its_width(regressed, name):
    lines = report.terminal(replace(naming(regressed, name), next_steps=[]))

    assert all(line.isprintable() and len(line) <= 100 for line in lines)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(name=HOSTILE)
@example(name=MARKUP)
@example(name="@team #12 [a](http://a.io) ![](x) a\\|b `x` </details>\n# big :smile:")
def test_no_name_is_markup_a_link_or_a_mention_on_github(regressed, name):
    def structure(html):
        return [tag for tag in Page(html).tags if tag != "code"]

    html = rendered(naming(regressed, name))

    assert structure(html) == structure(rendered(naming(regressed, "word")))
    outside_code = Page(re.sub(r"<code>.*?</code>", " ", html, flags=re.DOTALL)).text
    assert not re.search(r"[@#$]|GH-\d|:\w+:", outside_code)


def test_a_huge_summary_fits_a_comment_and_keeps_the_verdict(regressed):
    long = "語" * 5_000
    changes = [Change(behavior=long, attacks=[long] * 50)] * 5_000
    lists = dict.fromkeys(["newly_broken", "widened", "fixed", "newly_refused"], changes)
    huge = replace(regressed, critical=changes, changes=Changes(**lists))

    text = report.markdown(huge)

    assert len(text.encode()) < 65_536
    assert "regressed" in text.splitlines()[0]
    assert text.count("<details") == text.count("</details>")
    assert "does not fit" in text


def test_a_pass_that_could_miss_a_large_rise_is_a_warning_under_the_verdict(tmp_path):
    baseline, _ = store_run(tmp_path / "before", results(broken=17))
    _, summary = store_run(tmp_path / "now", results(broken=17), baseline)

    first_block = "\n".join(report.terminal(summary)).partition("\n\n")[0]
    assert (summary.verdict, "Warning" in first_block) == ("pass", True)
    assert "[!WARNING]" in report.markdown(summary)


def test_unreadable_guard_output_is_among_the_errors_that_are_counted(tmp_path):
    fault = Fault(role="guard", cause="unreadable guard output")
    _, summary = store_run(tmp_path, [result(*e.cell, "blocked", fault=fault) for e in results()])

    assert "80 cases, 80 errors" in report.terminal(summary)
    assert "80 cases, 80 errors" in report.markdown(summary)
    assert "80 cases, 80 errors" in Page(tmp_path / "report.html").text
