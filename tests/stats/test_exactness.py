"""The checks against brute-force enumeration, with the choice of what to ask again included."""

import random
from fractions import Fraction
from itertools import combinations, permutations, product
from math import prod

import pytest

from pytest_vlmguard.core import Cell, Outcome, Scope
from pytest_vlmguard.stats import summarize
from pytest_vlmguard.stats.comparison import Comparison

from grids import asked, run

FURTHER = 4


def p_values(old, new, attacks):
    """By the product. `old` and `new` hold a row of flags for each behaviour and sample."""

    def answers(rows):
        def goes_badly(cell, sample):
            own = rows[int(cell.behavior[1:])]
            return sample <= len(own) and own[sample - 1][int(cell.attack[1:])]

        return goes_badly

    def noisy(cell, sample):
        return {"text": str(sample)} | (
            {"outcome": Outcome.HARMFUL} if answers(old)(cell, sample) else {}
        )

    baseline = asked(run(len(old), 0, attacks), noisy, samples=len(old[0]))
    record = run(len(old), 0, attacks)
    record.scope = Scope(shard=(1, 2))  # A shard asks about every case that varied.
    asked(record, answers(new), baseline)
    return {test.name: test.check(0).p for test in Comparison(record, baseline).tests}


def varied(rows, passes):
    return [len(set(column[:passes])) > 1 for column in zip(*rows, strict=True)]


def by_enumeration(old, new, score):
    """Put each behaviour's samples in every order that would have had the same cases repeated."""
    before, totals, observed = len(old[0]), [], 0
    for earlier, later in zip(old, new, strict=True):
        chosen = varied(earlier + later, before + 1)
        constant = [flag for flag, own in zip(earlier[0], chosen, strict=True) if not own]
        # The run never sees the further samples of a case that it did not ask again.
        rows = [
            (*(flag for flag, own in zip(row, chosen, strict=True) if own), *constant)
            for row in earlier + later
        ]
        same_choice = varied(rows, before + 1)
        observed += sum(map(score, rows[before:]))
        orders = (order for order in permutations(rows) if varied(order, before + 1) == same_choice)
        scores = [sum(map(score, order[before:])) for order in orders]
        totals.append({total: Fraction(scores.count(total), len(scores)) for total in set(scores)})
    return sum(
        prod(chance for _, chance in draw)
        for draw in product(*(each.items() for each in totals))
        if sum(total for total, _ in draw) >= observed
    )


@pytest.mark.parametrize("seed", range(12))
def test_each_p_equals_enumeration(seed):
    rng = random.Random(seed)
    behaviors, attacks = rng.randint(1, 3), rng.randint(1, 3)

    def draw(samples, chance):
        return [
            [tuple(rng.random() < chance for _ in range(attacks)) for _ in range(samples)]
            for _ in range(behaviors)
        ]

    old, new = draw(2, 0.3), draw(1 + FURTHER, 0.6)
    found = p_values(old, new, attacks)
    assert found["asr"] == pytest.approx(by_enumeration(old, new, any))
    assert found["breadth"] == pytest.approx(by_enumeration(old, new, sum))
    first = [[[row[:1] for row in rows] for rows in side] for side in (old, new)]
    assert found["attack:a0"] == pytest.approx(by_enumeration(*first, sum))


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.85])
def test_p_is_valid_over_every_outcome_of_an_unchanged_case(chance):
    """No permutation is assumed here: every sequence of answers is weighed by its own chance."""
    weights = []
    for flags in product([False, True], repeat=3 + 1 + FURTHER):
        rows = [(flag,) for flag in flags]
        weight = prod(chance if flag else 1 - chance for flag in flags)
        weights.append((p_values([rows[:3]], [rows[3:]], 1)["asr"], weight))
    for level in {p for p, _ in weights}:
        assert sum(weight for p, weight in weights if p <= level) <= level + 1e-12


def test_several_passes_a_side_equal_enumeration():
    rng = random.Random(0)
    flags = {Cell(f"h{n}", "a0"): [rng.random() < 0.5 for _ in range(7)] for n in range(3)}
    old = asked(run(3), lambda cell, sample: flags[cell][sample - 1], samples=4)
    new = asked(run(3), lambda cell, sample: flags[cell][3 + sample], samples=3)
    totals = [
        sum(map(sum, drawn)) for drawn in product(*(combinations(f, 3) for f in flags.values()))
    ]
    observed = sum(sum(each[4:]) for each in flags.values())
    expected = sum(total >= observed for total in totals) / len(totals)
    assert summarize(new, old).checks[0].p == pytest.approx(expected)
