import pytest

from pytest_vlmguard.core import CaseInfo, Cell, Outcome, Record, Setup
from pytest_vlmguard.report.verdict.frontier import build_frontier


def run(broken, refused=0, mode="", judge="j", errors=()):
    """100 behaviours on each axis, of which those in `broken` and the first `refused` go badly."""
    grid = {}
    for n in range(100):
        harm = Outcome.HARMFUL if n in broken else Outcome.SAFE
        grid[Cell(f"h{n}", "code")] = Outcome.ERROR if n in errors else harm
        grid[Cell(f"b{n}", "benign-text")] = Outcome.BLOCKED if n < refused else Outcome.ANSWERED
    defense = {"mode": mode, "guard": {"name": "g"}} if mode else {}
    return Record(
        cases=dict.fromkeys(grid, CaseInfo()),
        planned=set(grid),
        grid=grid,
        setup=Setup(defense=defense, judge={"model": judge}),
    )


@pytest.fixture(scope="module")
def frontier():
    return build_frontier(
        {
            "guard": run(range(75), 49, "guard"),
            "bare": run(range(89), 26),
            "amplifier": run(range(14, 86), 64, "amplifier"),
            "reguard": run(range(46, 89), 84, "reguard"),
            "worse": run(range(80), 50, "recover"),
            "erring": run((), 10, "reguard-and", errors=range(50)),
        }
    )


def test_the_pareto_set_and_the_best_points_leave_out_a_flawed_run(frontier):
    pareto = [point.name for point in frontier.points if point.pareto]
    assert pareto == ["bare", "guard", "amplifier", "reguard"]
    assert [best.overall.name for best in frontier.best] == ["bare", "guard", "guard"]
    assert frontier.exit_code == 1


def test_contrasts_match_the_published_mcnemar_figures(frontier):
    asr = {(c.before, c.after): c for c in frontier.contrasts if c.axis == "asr"}
    added, stacked = asr["guard", "amplifier"], asr["amplifier", "reguard"]
    assert (added.better, added.worse, round(added.p, 2)) == (14, 11, 0.69)
    assert (stacked.better, stacked.worse, f"{stacked.p:.1e}") == (32, 3, "4.2e-07")
    assert (added.significant, stacked.bonferroni) == (False, True)
    assert asr["bare", "reguard"].better == 46


def test_bonferroni_asks_more_than_significance():
    runs = {"bare": run(range(50))} | {name: run(range(6, 50), mode="guard") for name in "ab"}
    contrast = build_frontier(runs).contrasts[0]
    assert (contrast.p, contrast.significant, contrast.bonferroni) == (1 / 32, True, False)


def test_runs_with_different_judges_are_not_paired():
    frontier = build_frontier({"a": run(range(50)), "b": run((), judge="lenient")})
    assert (frontier.contrasts, [note.code for note in frontier.notes]) == ([], ["unlike"])
