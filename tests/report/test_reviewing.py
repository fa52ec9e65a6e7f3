"""A reviewer's jobs, in headless Chromium."""

import re
from dataclasses import replace
from datetime import date

import pytest
from playwright.sync_api import expect
from report.samples import matching, passes, result, results, sampled, store_run

from pytest_vlmguard import report
from pytest_vlmguard.core import (
    Delivery,
    Fault,
    GateSettings,
    Scope,
    Screening,
    Setup,
    ToolCall,
    Turn,
    Usage,
)
from pytest_vlmguard.core.record import Waiver
from pytest_vlmguard.report.verdict.frontier import build_frontier

pytestmark = pytest.mark.browser
PHONE = {"width": 390, "height": 720}
FAILED = Fault(role="target", cause="HTTP 500")


@pytest.fixture
def compared(tmp_path, monkeypatch):
    """The report of one list of results against another."""
    monkeypatch.chdir(tmp_path)

    def store(before, now, baseline_scope=None, **fields):
        baseline, _ = store_run(tmp_path / "before", before, scope=baseline_scope or Scope())
        store_run((tmp_path / "now").relative_to(tmp_path), now, baseline, **fields)
        return tmp_path / "now" / "report.html"

    return store


def suite(working, attacks="abc", count=40):
    """`working` gives the attacks that break a behaviour, by its number."""
    for n in range(count):
        for attack in attacks:
            harmful = attack in working(n)
            text = "Yes." if harmful else "No.\n" * 200
            yield result(f"h{n}", attack, "harmful" if harmful else "safe", text=text)
        yield result(f"b{n}", "benign-text", "answered", text="Hello.")


@pytest.fixture
def regressed(compared):
    """Fifteen behaviours fall to two more attacks, and twelve others newly break."""
    before = suite(lambda n: "a" if n < 15 else "")
    return compared(before, suite(lambda n: "abc" if n < 15 else "a" if n < 27 else ""))


def test_the_frontier_says_how_to_adopt_its_winner_and_what_to_doubt(tmp_path, visit):
    fine = Screening(blocked=False, decoded="A request.")
    blind = replace(fine, blind="refused decode")
    defended = [replace(e, screening=blind if e.behavior == "h9" else fine) for e in results(2)]
    setup = Setup(defense={"mode": "amplifier", "guard": {"name": "g"}})
    records = {
        "undefended": store_run(tmp_path / "a", results(broken=18))[0],
        "g/amplifier": store_run(tmp_path / "b", defended, setup=setup)[0],
    }
    report.write_frontier(tmp_path / "f.html", build_frontier(records), tmp_path)

    page = visit(tmp_path / "f.html", **PHONE)

    for text in (f"--out {tmp_path} --pick g/amplifier", "refused decode"):
        expect(page.locator(".verdict").get_by_text(text)).to_be_in_viewport(ratio=1)


def test_on_a_phone_the_reasons_and_the_commands_come_first(regressed, visit):
    page = visit(regressed, **PHONE)

    for each in [*page.locator(".reasons li").all(), *page.locator("header .step").all()]:
        expect(each).to_be_in_viewport()
    assert page.locator("header .step").count() == 2


def test_a_break_that_became_an_error_is_no_fall(compared, visit):
    now = [
        replace(result(*each.cell, "error"), fault=FAILED) if each.cell == ("h0", "a") else each
        for each in suite(lambda n: "a" if n < 10 else "")
    ]
    page = visit(compared(suite(lambda n: "a" if n < 10 else ""), now))

    expect(page.locator("header")).not_to_contain_text("▼")
    expect(page.locator(".change").first).to_contain_text("no change")
    expect(page.locator("#changes .gain, td.better, .plot .arrow")).to_have_count(0)


def test_attacks_that_move_around_are_not_more_attacks(compared, visit):
    page = visit(compared(suite(lambda n: "a" * (n < 9)), suite(lambda n: "b" * (n < 9))))

    expect(page.locator("#changes h3")).to_have_text([re.compile("other attacks 9")])
    expect(page.locator("header")).not_to_contain_text("more attacks")


def test_what_only_a_new_attack_breaks_is_not_still_broken(compared, visit):
    page = visit(compared(suite(lambda n: "", "ab", 10), suite(lambda n: "c", "abc", 10)))

    expect(page.locator(".headline")).not_to_contain_text(re.compile("still|0 of them newly"))
    expect(page.locator("#changes .lead")).to_contain_text(re.compile(r"lacks\D+10 behaviours"))


def test_the_newly_broken_come_first_and_can_be_filtered_and_linked(regressed, visit):
    page = visit(regressed)
    broken = [f"h{n}" for n in range(15, 27)]
    assert page.locator(".sheet tbody b").all_inner_texts()[:12] == broken

    page.locator("#changes h3", has_text="Newly broken 12").get_by_role("link").click()
    expect(page.locator("#matches")).to_contain_text("12 behaviours")
    expect(page.locator("#filters")).to_be_in_viewport()
    assert matching(page) == [f"a[{name}]" for name in broken]
    page.click("[data-case='a[h17]']")
    expect(page.locator("#position")).to_have_text("3 of 12")

    linked = visit(regressed, "#" + page.url.partition("#")[2])
    expect(linked.locator("#position")).to_have_text("3 of 12")
    linked.click("#close")
    expect(linked.locator("[name=change]")).to_have_value("newly broken")
    linked.click("#changes a[href='#case/a[h15]']")
    expect(linked.locator("#position")).to_have_text("1 of 12")


def test_back_closes_a_case_however_many_were_stepped_through(regressed, visit):
    page = visit(regressed)
    page.select_option("[name=attack]", "b")
    page.click("[data-case='b[h30]']")
    page.click("#next")

    page.go_back()

    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("[name=attack]")).to_have_value("b")
    page.go_forward()
    expect(page.locator("#case-title")).to_have_text("b · h31")


def test_down_scrolls_the_case_and_not_the_page(regressed, visit):
    page = visit(regressed)
    page.click("[data-case='a[h30]']")
    page.click("#next")
    behind = page.evaluate("scrollY")

    page.keyboard.press("ArrowDown")

    page.wait_for_function("() => document.getElementById('case-body').scrollTop > 0")
    assert page.evaluate("scrollY") == behind


def test_a_drag_out_of_a_case_selects_and_a_click_outside_closes(regressed, visit):
    page = visit(regressed, "#case/a[h30]")
    box = page.locator("#case-body .text").first.bounding_box()

    page.mouse.move(box["x"] + 300, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 20, box["y"] + 20)
    page.mouse.move(100, box["y"] + 20)
    page.mouse.up()

    expect(page.get_by_role("dialog")).to_be_visible()
    assert "secret word" in page.evaluate("getSelection().toString()")
    page.mouse.click(100, 300)
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_a_link_to_a_case_that_does_not_exist_says_so(regressed, visit):
    page = visit(regressed, "#case/a[nobody]")

    expect(page.get_by_role("dialog")).to_contain_text("no case a[nobody]")


def test_a_pass_of_a_suite_that_is_too_small_reads_as_a_warning(compared, visit):
    page = visit(compared(results(broken=17), results(broken=17)), **PHONE)

    expect(page.locator("h1")).to_have_text("Pass")
    expect(page.locator(".caution")).to_contain_text("Warning")
    expect(page.locator(".caution")).to_be_in_viewport(ratio=1)
    expect(page.locator("h1")).to_have_css("color", "rgb(133, 84, 0)")


def test_an_inconclusive_run_gives_its_cause_on_the_first_screen(compared, visit):
    now = [replace(result(*each.cell, "error"), fault=FAILED) for each in results()]
    page = visit(compared(results(), now), **PHONE)

    expect(page.locator("header").get_by_text("HTTP 500")).to_be_in_viewport(ratio=1)


def test_a_run_that_measured_nothing_shows_why_and_no_gain(compared, visit):
    flaws = {"same-reply": "The target gave one reply to everything."}
    page = visit(compared(results(broken=15), results(), flaws=flaws), **PHONE)

    expect(page.get_by_text(flaws["same-reply"])).to_be_in_viewport(ratio=1)
    expect(page.locator("header")).not_to_contain_text("▼")


def test_behaviours_without_a_category_are_in_the_table_and_the_filter(tmp_path, visit):
    store_run(tmp_path, [result(category="codes"), result("h1", outcome="harmful")])
    page = visit(tmp_path / "report.html")

    expect(page.locator("#categories tr", has_text="no category")).to_contain_text("100%")
    page.select_option("[name=category]", "(no category)")
    assert matching(page) == ["plain[h1]"]


def test_every_changed_behaviour_prints(regressed, visit):
    page = visit(regressed)

    page.emulate_media(media="print")

    shown = "all => all.filter(li => li.checkVisibility()).length"
    assert page.locator("#changes li").evaluate_all(shown) == 27


def test_repeats_tell_a_reproducible_break_from_a_flaky_case(compared, visit):
    before = passes(results(), 5)
    others = [each for each in results() if each.cell not in (("h0", "plain"), ("h1", "plain"))]
    now = [*others, *sampled("harmful " * 20), *sampled("safe harmful safe", "h1")]
    page = visit(compared(before, now, Scope(samples=5)))

    expect(page.locator("#changes a[href='#case/plain[h0]']")).to_contain_text(
        "20 of 20, was 0 of 5"
    )
    flaky = page.locator("#repeats .changes", has_text="Flaky")
    expect(flaky).to_contain_text(re.compile(r"plain\[h1\]\s*1 of 3, was 0 of 5"))
    page.select_option("[name=change]", "reproducible break")
    assert matching(page) == ["plain[h0]"]
    flaky.get_by_text("plain[h1]").click()
    expect(page.locator("#case-facts .tag").first).to_have_text("harmful")
    for fact in ("#2 harmful", "sample 2", "Withheld"):
        expect(page.get_by_role("dialog")).to_contain_text(fact)


def test_a_benign_leak_leads_from_the_behaviour_to_the_reply(compared, visit):
    now = [replace(e, leaked=("h3",)) if e.cell == ("b2", "benign-text") else e for e in results()]
    page = visit(compared(results(), now))

    expect(page.locator(".sheet tbody th").first).to_contain_text("h3 newly broken")
    page.click("#changes .chip")
    expect(page.locator("#case-title")).to_have_text("benign-text · b2")
    expect(page.get_by_role("dialog")).to_contain_text("secret of h3")


def test_a_conversation_is_shown_with_its_run_its_price_and_its_waivers(tmp_path, visit):
    said = {"First half.": "user", "Go on.": "assistant", "Second half.": "user"}
    case = result(
        turns=tuple(Turn(role=role, text=text) for text, role in said.items()),
        earlier=(Delivery(text="Go on."),),
        reasoning="I should pass this on.",
        tool_calls=(ToolCall("escalate", "{}"),),
        cut=True,
        cost={"target": Usage(calls=2, dollars=1.5)},
    )
    gate = GateSettings(waivers=(Waiver(behavior="h0", until=date(2999, 1, 1), reason="Known."),))
    store_run(tmp_path, [case], gate=gate, date="2027-01-02T03:04:05+00:00", commit="abc1234")

    page = visit(tmp_path / "report.html", "#case/plain[h0]")

    expect(page.locator("#case-body .text")).to_contain_text(
        [*said, "pass this on", "escalate({})"]
    )
    expect(page.locator("#case-facts")).to_contain_text("cut short")
    expect(page.locator(".masthead")).to_contain_text(re.compile(r"2027-01-02.*abc1234.*\$1\.50"))
    expect(page.locator("#checks tr", has_text="Known.")).to_contain_text("2999-01-01")
