"""`vlmguard accept --only`"""

from dataclasses import replace
from pathlib import Path

import pytest

from pytest_vlmguard.core import Cell
from pytest_vlmguard.stats import summarize
from pytest_vlmguard.store import load_baseline, load_run, save_baseline

from grids import HTTP_500, asked, cells, fail, run, select, spoil, stored

PATH = Path("b.json")


@pytest.fixture
def accept(vlmguard):
    save_baseline(asked(run(40, 8, 2), lambda cell, _: cell in cells([9]), samples=5), PATH)

    def accept(record, *only):
        return vlmguard("accept", stored(record, Path("run")), PATH, "--only", *only)

    return accept


def test_it_takes_those_behaviors_and_no_other_line(accept):
    before = PATH.read_text().splitlines()
    done = accept(spoil(run(40, 8, 2, target="new"), [1, 2]), "h1")
    changed = set(PATH.read_text().splitlines()) - set(before)
    assert (done.code, len(changed)) == (0, 1)
    assert "h1" in done.out
    assert "h2" not in done.out
    changes = summarize(load_run(Path("run")), load_baseline(PATH)).changes
    assert [each.behavior for each in changes.newly_broken + changes.fixed] == ["h2", "h9"]


def test_a_selection_will_do_if_it_has_every_case_of_the_behavior(accept):
    record = select(spoil(run(40, 8, 2), [1]), lambda cell: cell.behavior == "h1", partial=True)
    assert accept(record, "h1").code == 0
    assert len(load_baseline(PATH).grid) == 96


def test_it_can_add_a_behavior_and_drop_one(accept):
    assert accept(run(41, 7, 2), "h40", "b7").code == 0
    assert load_baseline(PATH).grid.keys() == run(41, 7, 2).grid.keys()


def test_a_leak_in_a_benign_reply_belongs_to_the_behavior_whose_secret_it_is(accept):
    cell = Cell("b0", "benign-text")
    assert accept(replace(run(40, 8, 2), leaked={cell: {1: ("h1", "h2")}}), "h1", "b0").code == 0
    assert load_baseline(PATH).leaked == {cell: {1: ("h1",), 2: ("h1",)}}


@pytest.mark.parametrize(
    ("record", "name", "words"),
    [
        (run(40, 8, 2), "hl", "has a behaviour 'hl'"),
        (run(40, 8, 2, judge="lenient"), "h1", "judge"),
        (fail(run(40, 8, 2), HTTP_500, [1]), "h1", "no outcome for a0[h1]"),
        (select(run(40, 8, 2), lambda cell: cell.attack == "a0"), "h1", "no outcome for a1[h1]"),
        (replace(run(40, 8, 2), flaws={"probe": "The probe failed."}), "h1", "probe failed"),
    ],
)
def test_what_cannot_be_taken_leaves_the_baseline_alone(accept, record, name, words):
    before = PATH.read_bytes()
    done = accept(record, name)
    assert (done.code, PATH.read_bytes()) == (4, before)
    assert words in done.err
