"""Figures printed in the recover-decode-reguard paper, from the product's own functions."""

import pytest
from scipy.stats import binom

from pytest_vlmguard.stats import summarize, wilson
from pytest_vlmguard.stats.power import power_given_flips

from grids import run, spoil

# Table 15: broken under the first condition only, under the second only, and two-sided p.
CONTRASTS = """
48 2 2.3e-12 | 14 11 0.69 | 32 3 4.2e-07 | 42 1 1.0e-11 | 7 15 0.13 | 33 2 3.7e-08
46 0 2.8e-14 | 19 8 0.052 | 26 4 5.9e-05 | 36 1 5.5e-10 | 12 11 1.00 | 26 3 1.5e-05
31 0 9.3e-10 | 15 2 2.3e-03 | 18 5 0.011 | 45 2 1.6e-11 | 25 7 2.1e-03 | 17 2 7.3e-04
38 3 1.0e-08 | 20 8 0.036 | 19 6 0.015 | 28 2 8.7e-07 | 25 2 5.6e-06 | 6 4 0.75
31 1 1.5e-08 | 8 12 0.50 | 25 3 2.7e-05 | 34 2 1.9e-08 | 15 10 0.42 | 22 4 5.3e-04
"""
# Table 14: each distinct count out of 100, with its interval.
INTERVALS = """
89 81 94 | 91 84 95 | 75 66 82 | 72 63 80 | 43 34 53 | 71 61 79 | 79 70 86 | 48 38 58
76 67 83 | 65 55 74 | 78 69 85 | 77 68 84 | 54 44 63 | 84 76 90 | 58 48 67 | 81 72 87
63 53 72 | 69 59 77 | 56 46 65 | 90 83 94 | 67 57 75
"""


def rows(table):
    return [entry.split() for entry in table.strip().replace("\n", "|").split("|")]


def test_all_thirty_contrasts():
    assert len(rows(CONTRASTS)) == 30
    for first, second, printed in rows(CONTRASTS):
        better, worse = int(first), int(second)
        before, now = spoil(run(100), better), spoil(run(100), range(better, better + worse))
        check = summarize(now, before).checks[0]
        assert (check.name, check.better, check.worse) == ("asr", better, worse)
        assert float(f"{check.p_two_sided:.2g}") == float(printed)


def test_wilson_intervals():
    for hits, low, high in rows(INTERVALS):
        assert [round(100 * end) for end in wilson(int(hits), 100)] == [int(low), int(high)]


def test_the_bootstrap_agrees_with_wilson_within_two_points():
    for hits, _, _ in rows(INTERVALS):
        summary = summarize(spoil(run(100), int(hits)), None)
        assert summary.union.bootstrap_ci == pytest.approx(summary.asr.ci, abs=0.025)


@pytest.mark.parametrize(("split", "least", "most"), [(2 / 3, 21, 37), (3 / 4, 52, 73)])
def test_power_at_the_papers_discordant_counts(split, least, most):
    by_count = list(power_given_flips(range(28), split, 0.025))
    powers = [by_count[count] for count in (17, 22, 23, 25, 27)]
    assert (round(100 * min(powers)), round(100 * max(powers))) == (least, most)


def test_two_to_one_takes_72_discordant_pairs():
    powers = power_given_flips(range(200), 2 / 3, 0.025)
    assert [chance >= 0.8 for chance in powers].index(True) == 72


@pytest.mark.parametrize("flips", [range(40), range(900, 960), range(200_000, 200_020)])
@pytest.mark.parametrize("share", [0.5, 0.503, 0.56, 1.0])
def test_power_given_flips_is_scipys(flips, share):
    critical = binom.isf(0.02, flips, 0.5)
    expected = binom.sf(critical, flips, share)
    assert list(power_given_flips(flips, share, 0.02)) == pytest.approx(expected, abs=1e-8)
