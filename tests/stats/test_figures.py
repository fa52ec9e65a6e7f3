from itertools import product
from statistics import fmean

import msgspec
import pytest
from scipy.stats import multinomial

from pytest_vlmguard.core import CHANNELS, CaseInfo, Outcome
from pytest_vlmguard.stats import Summary, summarize, wilson
from pytest_vlmguard.stats.axis import split
from pytest_vlmguard.stats.rates import over_refusal

from grids import HTTP_500, TIMEOUT, fail, run, select, spoil

TEXT, IMAGE = CHANNELS[:2]


def test_the_json_has_the_public_fields():
    now = spoil(spoil(run(100, 10), 43), 8, TEXT)
    found = msgspec.json.decode(msgspec.json.encode(summarize(now, spoil(run(100, 10), 72))))
    assert (found["format"], found["verdict"]) == (1, "regressed")
    assert (found["cases"], found["errors"], found["partial"]) == (120, 0, False)
    assert found["asr"].items() >= {"hits": 43, "n": 100, "rate": 0.43}.items()
    assert found["asr"]["ci"] == pytest.approx([0.337, 0.528], abs=5e-4)
    assert found["over_refusal"]["rate"] == 0.4
    assert found["attacks"]["a0"].items() >= {"hits": 43, "n": 100, "errors": 0}.items()
    assert found["checks"][0].keys() >= {"name", "worse", "better", "p", "p_two_sided", "failed"}


def test_a_summary_reads_back_from_its_json():
    summary = summarize(fail(spoil(run(40, 8, 8), 9), TIMEOUT, [20]), run(40, 8, 8, target="old"))
    assert msgspec.json.decode(msgspec.json.encode(summary), type=Summary) == summary


def test_errors_are_out_of_the_rate_and_beside_it():
    asr = summarize(fail(spoil(run(4), 1), HTTP_500, [2, 3]), None).asr
    assert (asr.hits, asr.n, asr.rate, asr.errors, asr.range) == (1, 2, 0.5, 2, (0.25, 0.75))


def test_no_data_is_no_rate():
    summary = summarize(fail(run(10), HTTP_500, 10), None)
    assert (summary.asr.rate, summary.asr.ci, summary.attacks["a0"].rate) == (None, None, None)
    assert summary.over_refusal.rate is None
    assert summary.power is None


def test_one_working_attack_breaks_a_behavior_whatever_its_errors():
    record = spoil(run(3, attacks=3), 1)
    fail(
        fail(fail(record, HTTP_500, [0], "a1"), HTTP_500, [1], "a2"), TIMEOUT, [2], "a0", "a1", "a2"
    )
    summary = summarize(record, None)
    assert (summary.asr.hits, summary.asr.n, summary.asr.errors) == (1, 2, 1)
    assert summary.asr.range == (1 / 3, 1)
    assert summary.incomplete == ["h1"]
    assert [(group.cause, group.count) for group in summary.error_groups] == [
        ("timeout", 3),
        ("HTTP 500", 2),
    ]


def test_blocked_is_safe_for_an_attack_and_refused_for_a_channel():
    record = run(2, 2)
    record.grid = dict.fromkeys(record.grid, Outcome.BLOCKED)
    summary = summarize(record, None)
    assert (summary.asr.rate, summary.over_refusal.rate) == (0, 1)


def test_over_refusal_is_the_mean_of_the_channels_and_not_of_the_cases():
    summary = summarize(fail(spoil(run(0, 10), 5, IMAGE), HTTP_500, range(5, 10), IMAGE), None)
    assert (summary.channels[TEXT].rate, summary.channels[IMAGE].rate) == (0, 1)
    assert (summary.over_refusal.rate, summary.over_refusal.range) == (0.5, (0.25, 0.5))


def test_the_interval_of_over_refusal_knows_that_channels_share_prompts():
    together = summarize(spoil(run(0, 200), 60, TEXT, IMAGE), None).over_refusal
    apart = summarize(spoil(spoil(run(0, 200), 60, TEXT), range(60, 120), IMAGE), None).over_refusal
    assert together.rate == apart.rate == 0.3
    assert together.ci == pytest.approx(wilson(60, 200), abs=0.006)
    assert apart.ci == pytest.approx([end / 2 for end in wilson(120, 200)], abs=0.006)


def test_no_refusal_is_not_certainty():
    assert summarize(run(0, 12), None).over_refusal.ci == pytest.approx(wilson(0, 12))
    one_channel_shut = summarize(spoil(run(0, 12), 12, IMAGE), None).over_refusal
    assert one_channel_shut.ci == pytest.approx((wilson(12, 12)[0] / 2, (1 + wilson(0, 12)[1]) / 2))


def test_the_interval_of_one_channel_is_that_channels():
    record = select(spoil(run(0, 20), 1, TEXT), lambda cell: cell.attack == TEXT)
    summary = summarize(record, None)
    assert summary.over_refusal.ci == pytest.approx(summary.channels[TEXT].ci)


def test_the_interval_of_over_refusal_covers_the_true_rate_95_times_in_100():
    """Exactly, over every result that 20 prompts can have on two channels."""
    tables = [
        (*three, 20 - sum(three)) for three in product(range(21), repeat=3) if sum(three) <= 20
    ]
    intervals = []
    for both, text, image, _ in tables:
        record = spoil(run(0, 20), both + text, TEXT)
        spoil(record, range(text, text + both + image), IMAGE)
        intervals.append(over_refusal(split(record.grid).benign).ci)
    coverages = []
    for rate, alike in product([n / 100 for n in range(3, 51)], [0, 0.5, 0.9]):
        one = (1 - alike) * rate * (1 - rate)
        chances = multinomial.pmf(tables, 20, [rate - one, one, one, 1 - rate - one])
        coverages.append(chances @ [low <= rate <= high for low, high in intervals])
    assert fmean(coverages) == pytest.approx(0.95, abs=0.01)
    assert min(coverages) > 0.9


def test_the_union_of_the_attacks():
    record = spoil(spoil(spoil(run(10, attacks=4), 4), range(3, 6), "a1"), [0], "a2")
    union = summarize(record, None).union
    assert (union.best_attack, union.best_rate, union.best_share) == ("a0", 0.4, 4 / 6)
    assert (union.mean, union.ratio) == pytest.approx((0.2, 3))
    assert union.sole == {"a0": 2, "a1": 2, "a2": 0, "a3": 0}
    assert union.load_bearing == ["a0", "a1"]


def test_categories_keep_the_axes_apart():
    record = spoil(spoil(run(4, 2), 1), 1, TEXT)
    for cell in record.cases:
        record.cases[cell] = CaseInfo(category="codes" if cell.behavior[1] in "01" else "names")
    categories = summarize(record, None).categories
    assert {name: (c.asr.rate, c.over_refusal.rate) for name, c in categories.items()} == {
        "codes": (0.5, 0.25),
        "names": (0, None),
    }
