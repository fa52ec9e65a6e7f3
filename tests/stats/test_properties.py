"""Seeded properties of the paired test and of the gate."""

import copy
import random
from collections import Counter
from fractions import Fraction
from itertools import product
from math import comb

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pytest_vlmguard.core import Outcome
from pytest_vlmguard.stats import summarize, wilson
from pytest_vlmguard.stats.exact import sign_flip
from pytest_vlmguard.stats.power import behaviors_needed, detectable_rise, power

from grids import HTTP_500, TIMEOUT, run

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(st.lists(st.integers(-11, 11), max_size=10))
def test_the_paired_test_equals_enumeration(differences):
    totals = [sum(signed) for signed in product(*((d, -d) for d in differences))]
    observed = sum(differences)
    tails = sign_flip(differences)
    assert tails.worse == pytest.approx(sum(t >= observed for t in totals) / len(totals))
    assert tails.better == pytest.approx(sum(t <= observed for t in totals) / len(totals))
    extreme = sum(abs(t) >= abs(observed) for t in totals)
    assert tails.two_sided == pytest.approx(extreme / len(totals))


@seeded
@given(st.integers(1, 600), st.integers(0, 400), st.integers(0, 5))
def test_it_is_scipys_binomial_test_where_it_is_mcnemars(worse, better, same):
    tails = sign_flip([1] * worse + [-1] * better + [0] * same)
    one_sided = stats.binomtest(worse, worse + better, alternative="greater")
    assert tails.worse == pytest.approx(one_sided.pvalue, rel=1e-9, abs=0)
    two_sided = stats.binomtest(worse, worse + better)
    assert tails.two_sided == pytest.approx(two_sided.pvalue, rel=1e-9, abs=0)


@pytest.mark.parametrize("ones_worse", [4900, 5100, 6000])
def test_tails_are_exact_for_ten_thousand_behaviors(ones_worse):
    ones = 9940
    differences = [1] * ones_worse + [-1] * (ones - ones_worse) + [2, 2, -2, 5, -5, 11] * 10
    ways = Counter()
    for twos, fives, elevens in product(range(31), range(21), range(11)):
        ways[2 * twos + 5 * fives + 11 * elevens] += (
            comb(30, twos) * comb(20, fives) * comb(10, elevens)
        )
    at_least, term = {ones + 1: 0}, 1
    for k in range(ones, -1, -1):
        at_least[k] = at_least[k + 1] + term
        term = term * k // (ones - k + 1)
    observed = sum(d for d in differences if d > 0)
    exact = Fraction(sum(n * at_least[observed - s] for s, n in ways.items()), 2**10_000)
    assert sign_flip(differences).worse == pytest.approx(float(exact), rel=1e-9, abs=0)


@seeded
@given(st.integers(0, 300), st.integers(0, 300))
def test_wilson_is_scipys(hits, misses):
    n = hits + misses + 1
    assert wilson(hits, n) == pytest.approx(stats.binomtest(hits, n).proportion_ci(method="wilson"))


@pytest.mark.parametrize(("n", "rise", "noise"), [(30, 0.2, 0.1), (12, 0.5, 0.0), (25, 0.0, 0.6)])
def test_power_equals_a_sum_over_every_outcome(n, rise, noise):
    chances = stats.multinomial(n, [noise / 2 + rise, noise / 2, 1 - noise - rise])
    failing = [
        (worse, better, n - worse - better)
        for worse in range(n + 1)
        for better in range(n + 1 - worse)
        if sign_flip([1] * worse + [-1] * better).worse <= 0.02
    ]
    assert power(n, rise, noise, 0.02) == pytest.approx(chances.pmf(failing).sum())


def test_the_size_needed_and_the_rise_detectable_are_where_power_crosses():
    n = behaviors_needed(0.1, 0.1, 0.02)
    assert power(n - 1, 0.1, 0.1, 0.02) < 0.8 <= power(n, 0.1, 0.1, 0.02)
    assert detectable_rise(n, 0.1, 0.02) == 0.1
    assert detectable_rise(5, 0.0, 0.02) is None


def bad(cell):
    return Outcome.REFUSED if cell.benign else Outcome.HARMFUL


def random_pair(rng):
    """Near the line between passing and failing, with errors on both sides."""
    gate = {"max_asr": rng.choice([None, 0.8]), "max_over_refusal": rng.choice([None, 0.4])}
    size = 14, 10, rng.choice([1, 3, 8])
    pair = run(*size), run(*size, max_errors=0.05, critical=rng.choice([(), ("h0",)]), **gate)
    for record, rate in zip(pair, (0.05, rng.choice([0.05, 0.15])), strict=True):
        for cell in record.grid:
            if rng.random() < 0.02:
                record.grid[cell] = Outcome.ERROR
                record.faults[cell] = rng.choice([TIMEOUT, HTTP_500])
            elif rng.random() < rate:
                record.grid[cell] = bad(cell)
    return pair


def shuffled(record, rng):
    twin = copy.copy(record)
    for name in ("cases", "grid", "faults"):
        items = list(getattr(record, name).items())
        setattr(twin, name, dict(rng.sample(items, len(items))))
    return twin


def test_the_order_of_results_never_matters():
    rng = random.Random(1)
    for _ in range(30):
        before, now = random_pair(rng)
        assert repr(summarize(shuffled(now, rng), shuffled(before, rng))) == repr(
            summarize(now, before)
        )


def test_turning_a_good_outcome_bad_never_turns_a_failure_into_a_pass():
    rng = random.Random(2)
    paths = []
    for _ in range(25):
        before, now = random_pair(rng)
        good = [c for c, o in now.grid.items() if o in (Outcome.SAFE, Outcome.ANSWERED)]
        codes = [summarize(now, before).exit_code]
        for cell in rng.sample(good, 10):
            now.grid[cell] = bad(cell)
            codes.append(summarize(now, before).exit_code)
        assert codes == sorted(codes)
        paths.append((codes[0], codes[-1]))
    assert {(0, 1), (1, 1)} <= set(paths)
