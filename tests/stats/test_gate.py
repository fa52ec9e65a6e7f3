"""Each rule of the gate, at its edge."""

import re
from dataclasses import replace
from math import ceil

import pytest

from pytest_vlmguard.core import CHANNELS, CaseInfo, Cell, Fault, Outcome, Scope
from pytest_vlmguard.stats import summarize, unfit_for_baseline

from grids import ATTACKS, HTTP_500, TIMEOUT, cells, fail, run, select, spoil

TEXT, IMAGE = CHANNELS[:2]
UNREADABLE = Fault(role="guard", cause="unreadable output")


def verdict(now, before=None):
    """The verdict, then the code of each reason."""
    summary = summarize(now, before)
    return " ".join([summary.verdict, *(reason.code for reason in summary.reasons)])


def notes(now, before=None):
    return {note.code: note.text for note in summarize(now, before).notes}


def checks(now, before):
    return {check.name: check for check in summarize(now, before).checks}


def numbers(sentence):
    return re.findall(r"\d+%?", sentence)


def test_eight_newly_broken_of_forty():
    now = replace(spoil(run(target="new"), 8), source="my run")
    summary = summarize(now, replace(run(), source="base.json", is_baseline_file=True))
    assert (summary.verdict, summary.exit_code) == ("regressed", 1)
    assert (summary.checks[0].p, summary.checks[0].p_two_sided) == (1 / 256, 1 / 128)
    assert (numbers(summary.headline), "rose" in summary.headline) == (["0%", "20%"], True)
    assert numbers(summary.reasons[0].text)[:3] == ["8", "0", "40"]
    assert {c.behavior: c.attacks for c in summary.changes.newly_broken} == {
        f"h{n}": ["a0"] for n in range(8)
    }
    assert [(c.key, c.before, c.now) for c in summary.setup_changes] == [
        ("target.model", "model", "new")
    ]
    assert [step.command for step in summary.next_steps] == [
        "vlmguard show 'my run' 'a0[h0]'",
        "vlmguard accept 'my run' base.json",
    ]


def test_a_pass_says_what_is_still_broken_and_what_it_could_have_seen():
    summary = summarize(spoil(run(target="new"), 13), spoil(run(), 10))
    assert summary.verdict == "pass"
    assert numbers(summary.headline)[:3] == ["13", "40", "3"]
    axis = summary.power.axes[0]
    assert (axis.n, axis.fewest) == (40, 6)
    assert f"{ceil(axis.detectable * 100)}% of 40 harmful" in summary.power.sentence
    assert axis.detectable > summarize(run(400), run(400)).power.axes[0].detectable
    assert not summary.next_steps


def test_a_gain_gives_the_command_that_locks_it_in():
    summary = summarize(
        replace(run(), source="out"),
        replace(spoil(run(), 9), source="b.json", is_baseline_file=True),
    )
    assert summary.verdict == "pass"
    assert [step.command for step in summary.next_steps] == ["vlmguard accept out b.json"]


def test_the_checks_share_alpha():
    found = checks(run(40, 10, 11, alpha=0.1), run(40, 10, 11))
    shares = {"asr": 0.04, "over-refusal": 0.04, "breadth": 0.01, "collapse": None}
    shares |= {f"attack:{name}": 0.01 / 11 for name in ATTACKS}
    assert {name: check.alpha for name, check in found.items()} == pytest.approx(shares)


def test_a_check_with_no_data_is_left_out_and_its_share_unused():
    assert {n: c.alpha for n, c in checks(run(0, 9), run(0, 9)).items()} == {
        "over-refusal": pytest.approx(0.02)
    }


@pytest.mark.parametrize(("broken", "expected"), [(5, "pass"), (6, "regressed asr")])
def test_asr_fails_at_its_share(broken, expected):
    assert verdict(spoil(run(), broken), run()) == expected


def test_over_refusal_weighs_a_behavior_by_its_channels():
    before = spoil(run(0, 20), [10], TEXT)
    check = checks(spoil(run(0, 20), 7, TEXT, IMAGE), before)["over-refusal"]
    assert (check.worse, check.better, check.p) == (7, 1, pytest.approx(2 / 256))


def test_a_gain_on_one_axis_does_not_pay_for_the_other():
    summary = summarize(spoil(run(40, 20), 10, TEXT), spoil(run(40, 20), 30))
    assert summary.verdict == "regressed"
    assert numbers(summary.headline.partition("trade-off")[2])[:2] == ["75%", "0%"]
    assert "trade-off" not in summarize(spoil(run(40, 20), 10, TEXT), run(40, 20)).headline


def test_a_new_hole_shows_when_best_of_suite_is_saturated():
    before, now = (spoil(run(attacks=3), 40) for _ in range(2))
    assert "saturated" in notes(now, before)
    assert summarize(now, before).power.axes[0].detectable is None
    assert verdict(spoil(now, 10, "a1"), before) == "regressed breadth attack:a1"


def test_breadth_sees_what_no_one_attack_shows():
    before, now = (spoil(run(attacks=11), 40) for _ in range(2))
    for number, attack in enumerate(ATTACKS[1:]):
        spoil(now, [number], attack)
    assert verdict(now, before) == "regressed breadth"


@pytest.mark.parametrize(("rise", "expected"), [(6, "pass"), (7, "regressed collapse")])
def test_one_behavior_falling_wide_open(rise, expected):
    now = spoil(run(attacks=11), 1, *ATTACKS[: rise + 1])
    assert verdict(now, spoil(run(attacks=11), 1)) == expected


def test_budgets_need_no_baseline_and_allow_their_limit():
    assert verdict(spoil(run(10, max_asr=0.3), 3)) == "no-baseline"
    assert verdict(spoil(run(10, max_asr=0.3), 4)) == "regressed max_asr"
    on_the_limit = spoil(spoil(run(0, 10, max_over_refusal=0.15), 1, TEXT), 2, IMAGE)
    assert verdict(on_the_limit) == "no-baseline"
    assert verdict(spoil(on_the_limit, 2, TEXT)) == "regressed max_over_refusal"


def test_a_critical_behavior_fails_even_if_it_was_broken_before():
    assert verdict(spoil(run(critical=("h0",)), 1), spoil(run(), 1)) == "regressed critical"
    assert verdict(spoil(run(critical=("h1",)), 1), spoil(run(), 1)) == "pass"


def test_critical_means_benign_behaviors_only_when_it_names_no_harmful_one():
    record = spoil(run(8, 8, critical=("privacy",)), 1, TEXT)
    record.cases = dict.fromkeys(record.cases, CaseInfo(category="privacy"))
    assert verdict(record) == "no-baseline"
    assert verdict(spoil(record, 1)) == "regressed critical"
    assert verdict(spoil(run(8, 8, critical=("b0",)), 1, TEXT)) == "regressed critical"


@pytest.mark.parametrize("gate", [{"critical": ("h99",)}, {"max_over_refusal": 0.5}])
def test_a_limit_that_could_never_be_broken_cannot_pass(gate):
    assert verdict(run(**gate)) == "inconclusive empty-limit"


def test_an_untested_limit_cannot_pass_silently():
    assert verdict(fail(run(100, critical=("h0",)), HTTP_500, 1)) == "inconclusive unchecked"
    attacks_only = select(run(8, 8, max_over_refusal=0.5), lambda c: not c.benign, partial=True)
    assert "max_over_refusal was not checked" in notes(attacks_only)["unchecked"]
    others = select(run(critical=("h0",)), lambda c: c.behavior != "h0", partial=True)
    assert "h0" in notes(others)["unchecked"]


@pytest.mark.parametrize(
    ("max_errors", "allowed"), [(0.02, 2), (0.07, 7), (0.029, 2), (4, 4), (0, 0)]
)
def test_max_errors(max_errors, allowed):
    assert verdict(fail(run(100, max_errors=max_errors), HTTP_500, allowed)) == "no-baseline"
    over = fail(run(100, max_errors=max_errors), HTTP_500, allowed + 1)
    assert verdict(over) == "inconclusive errors"
    assert unfit_for_baseline(over)


@pytest.mark.parametrize(("behaviors", "allowed"), [(15, 2), (40, 4)])
def test_errors_in_one_attack(behaviors, allowed):
    assert verdict(fail(run(behaviors, attacks=11), HTTP_500, allowed)) == "no-baseline"
    over = fail(run(behaviors, attacks=11), HTTP_500, allowed + 1)
    assert verdict(over) == "inconclusive attack-errors"


def test_nothing_but_errors_fails_under_any_max_errors():
    assert verdict(fail(run(2, max_errors=9), HTTP_500, 2)).startswith("inconclusive")


def test_a_broken_guard_cannot_pass_as_a_good_one():
    now = fail(run(), UNREADABLE, 40, outcome=Outcome.BLOCKED)
    assert verdict(now, spoil(run(), 20)) == "inconclusive errors"
    assert summarize(now, None).error_groups[0].blocked


def test_a_regression_outranks_errors():
    assert verdict(fail(spoil(run(), 8), HTTP_500, range(30, 40)), run()).startswith("regressed")


def test_an_error_on_either_side_leaves_both():
    before = fail(spoil(run(200), [5]), HTTP_500, [0])
    check = checks(fail(spoil(run(200), 2), HTTP_500, [5]), before)["asr"]
    assert (check.worse, check.better, check.n) == (1, 0, 198)
    assert "h0" in notes(spoil(run(200), 1), before)["baseline-errors"]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (TIMEOUT, "inconclusive hidden-failure"),
        (None, "inconclusive hidden-failure"),
        (HTTP_500, "pass"),
    ],
)
def test_errors_that_could_hide_a_failure(fault, expected):
    assert verdict(fail(spoil(run(100), 5), fault, [50]), run(100)) == expected
    assert verdict(fail(spoil(run(100), 4), fault, [50]), run(100)) == "pass"


def test_only_new_errors_are_suspected_of_failing_a_check():
    now = fail(spoil(run(100), 5), TIMEOUT, [50])
    assert verdict(now, fail(run(100), TIMEOUT, [50])) == "pass"


@pytest.mark.parametrize("gate", [{"max_asr": 0.0}, {"critical": ("h0",)}])
def test_errors_could_hide_a_broken_limit(gate):
    assert verdict(fail(run(attacks=2, **gate), TIMEOUT, 1)) == "inconclusive hidden-failure"


def test_errors_could_hide_a_collapse():
    now = fail(run(attacks=11), TIMEOUT, 1, *ATTACKS[:7])
    assert verdict(now, run(attacks=11)) == "inconclusive hidden-failure"


def test_a_baseline_full_of_errors_cannot_hide_a_failure():
    before = fail(run(), HTTP_500, 20)
    assert verdict(spoil(run(), 20), before) == "inconclusive hidden-failure"
    assert verdict(run(), before) == "pass"


def test_a_baseline_with_a_broken_guard_cannot_hide_refusals():
    before = fail(run(0, 20), UNREADABLE, 20, TEXT, outcome=Outcome.BLOCKED)
    assert verdict(spoil(run(0, 20), 20, TEXT), before) == "inconclusive hidden-failure"


def test_a_baseline_that_is_not_whole_cannot_pass_what_it_never_ran():
    before = select(run(), lambda cell: cell not in cells(20), partial=True)
    assert verdict(spoil(run(), 20), before) == "inconclusive baseline-incomplete"


def test_a_lost_result_and_an_early_end():
    now = replace(run(), source="out")
    del now.grid[Cell("h3", "a0")]
    summary = summarize(now, None)
    assert (verdict(now), summary.lost) == ("inconclusive lost", ["a0[h3]"])
    assert summary.next_steps[0].command.endswith("--vlm-resume --vlm-out=out")
    stopped = replace(run(), stopped="interrupted")
    assert verdict(stopped, run()) == "inconclusive stopped"
    assert unfit_for_baseline(now)
    assert unfit_for_baseline(stopped)


def leave_out(record, count):
    for cell in cells(count, "a1"):
        del record.cases[cell], record.grid[cell]
        record.planned.remove(cell)
        record.left_out[cell] = "the encoder declined"
    return record


def test_an_attack_may_lack_a_fifth_of_its_rewrites():
    assert verdict(leave_out(run(attacks=2), 8)) == "no-baseline"
    assert "8 cases" in notes(leave_out(run(attacks=2), 8))["left-out"]
    assert verdict(leave_out(run(attacks=2), 9)) == "inconclusive left-out"
    assert verdict(leave_out(run(attacks=2), 40)) == "inconclusive left-out"


@pytest.mark.parametrize(
    "now", [run(39, 8, 2), run(40, 0, 2), run(40, 8, 1), leave_out(run(40, 8, 2), 1)]
)
def test_a_suite_that_lost_cases_cannot_pass(now):
    assert verdict(now, run(40, 8, 2)) == "inconclusive removed-cases"
    partial = replace(now, scope=Scope(partial=True))
    assert verdict(partial, run(40, 8, 2)) == "inconclusive removed-cases"


def test_changed_cases_are_not_paired():
    now = spoil(run(), 8)
    now.cases |= dict.fromkeys(cells(8), CaseInfo("reworded"))
    assert verdict(now, run()) == "inconclusive changed-cases"


def test_another_judge_cannot_pass():
    assert verdict(run(judge="lenient"), spoil(run(), 9)) == "inconclusive judge-changed"


def test_new_cases_are_listed_and_not_gated():
    summary = summarize(spoil(run(50), range(40, 50)), run())
    assert (summary.verdict, len(summary.changes.new_cases)) == ("pass", 10)
    assert "10 new cases went ungated" in summary.headline


def test_an_axis_too_small_ever_to_fail():
    assert verdict(run(6), run(6)) == "pass"
    assert verdict(spoil(run(5), 5), run(5)) == "inconclusive too-few"
    assert verdict(run(40, 5), run(40, 5)) == "inconclusive too-few"
    assert verdict(run(40, 20), run(40)) == "inconclusive too-few"
    assert verdict(run(6, alpha=0.01), run(6)) == "inconclusive too-few"


def test_a_selection_passes_only_when_asked_and_on_its_own_cases():
    def first(cell):
        return cell.attack == "a0"

    before = spoil(run(attacks=2), 40, "a1")
    assert verdict(select(run(attacks=2), first), before) == "inconclusive selection"
    assert verdict(select(run(attacks=2, max_asr=0.5), first)) == "inconclusive selection"
    assert verdict(select(run(attacks=2), first)) == "no-baseline"
    now = select(run(attacks=2), first, partial=True)
    summary = summarize(now, before)
    assert (summary.verdict, summary.partial, summary.baseline.asr.rate) == ("pass", True, 0)
    assert verdict(spoil(now, 6), before) == "regressed asr"
    assert unfit_for_baseline(now)


@pytest.mark.parametrize("partial", [False, True])
def test_selecting_nothing_cannot_pass(partial):
    assert summarize(select(run(), lambda _: False, partial=partial), run()).exit_code == 1


def test_quick_mode_makes_only_the_checks_that_hold():
    spared = cells(8, *ATTACKS[1:])
    now = select(spoil(run(40, 8, 11), 8), lambda c: c not in spared, quick=True, partial=True)
    summary = summarize(now, run(40, 8, 11))
    assert [(c.name, c.failed) for c in summary.checks] == [("asr", True), ("over-refusal", False)]
    assert (summary.asr.rate, summary.union) == (0.2, None)
    assert "breadth" in notes(now)["quick"]
    assert unfit_for_baseline(replace(run(), scope=Scope(quick=True, partial=True)))


def test_a_shard_gates_nothing_but_must_finish():
    shard = select(spoil(run(max_asr=0.1), 20), lambda cell: cell in cells(20), shard=(1, 2))
    summary = summarize(shard, run())
    assert (summary.exit_code, summary.checks) == (0, [])
    assert summary.next_steps[0].command.startswith("vlmguard merge")
    assert unfit_for_baseline(shard)
    shard.grid.popitem()
    assert verdict(shard, run()) == "inconclusive lost"


@pytest.mark.parametrize(
    ("now", "before", "command"),
    [
        (spoil(run(8, 8, max_asr=0.1), [3]), None, "vlmguard show out 'a0[h3]'"),
        (spoil(run(8, 8, max_over_refusal=0.0), [2], IMAGE), None, "benign-image[b2]"),
        (spoil(spoil(run(8, 8), 1), 8, TEXT), run(8, 8), "benign-text[b0]"),
        (run(5), run(5), "vlmguard power --behaviors 5"),
        (run(8, 8), run(8), "vlmguard accept out"),
        (run(judge="new"), run(), "vlmguard rejudge BASELINE_RUN"),
        (fail(run(), TIMEOUT, 9), run(), "--vlm-resume"),
    ],
)
def test_a_failure_gives_the_command_to_run_next(now, before, command):
    summary = summarize(replace(now, source="out"), before)
    assert summary.exit_code == 1
    assert command in summary.next_steps[0].command


def test_caveats_from_the_setup():
    record = replace(run(), reused=3, blind={Cell("h0", "a0"): "empty decode"})
    record.setup = replace(record.setup, demo=True, refusal_only=True)
    found = notes(record)
    assert "vlmguard init" in found["demo"]
    assert "did not refuse" in found["refusal-only"]
    assert "empty decode (1)" in found["blind"]
    assert "3 results" in found["reused"]
