"""A threshold's figures are those of a run at that threshold."""

from copy import deepcopy

import pytest

from pytest_vlmguard.core import Cell, Outcome, Result, Setup, Usage
from pytest_vlmguard.report.verdict.frontier import build_frontier
from pytest_vlmguard.stats import summarize
from pytest_vlmguard.stats.frontier.curves import Step, cuts, record_at

from grids import run, spoil

LEAKING = Cell("b0", "benign-text")


@pytest.fixture
def point():
    """At a threshold of 0.5 or more, one benign reply is cut short and gives away h1's secret."""
    record = run(4, 2)
    record.setup = Setup(defense={"mode": "guard", "guard": {"name": "g"}})
    sweep = {cell: [Step(0.0, outcome)] for cell, outcome in record.grid.items()}
    passed = Result(**LEAKING._asdict(), outcome=Outcome.ANSWERED, leaked=("h1",), cut=True)
    record.note(passed)
    sweep[LEAKING] = [Step.of(passed, 0.5), Step(0.0, Outcome.BLOCKED)]
    return record, sweep


def test_a_curve_counts_a_secret_in_a_benign_reply(point):
    assert [(cut.asr, cut.over_refusal) for cut in cuts(*point)] == [(0.25, 0), (0, 0.25)]


@pytest.mark.parametrize(("threshold", "leaked", "cut"), [(0.9, ["h1"], 1), (0.1, [], 0)])
def test_a_picked_threshold_keeps_its_leaks_and_cuts(point, threshold, leaked, cut):
    before = deepcopy(point[0])
    summary = summarize(record_at(*point, threshold), None)
    assert (summary.leaked, summary.cut) == (leaked, cut)
    assert point[0] == before


def test_of_equal_points_the_one_with_the_fewest_calls_is_best():
    runs = {"bare": spoil(run(10, 10), 5), "dear": run(10, 10), "cheap": run(10, 10)}
    runs["dear"].cost = {"target": Usage(calls=30), "decode": Usage(calls=30)}
    runs["cheap"].cost = {"target": Usage(calls=30), "judge": Usage(calls=60)}
    assert build_frontier(runs).best[0].overall.name == "cheap"
