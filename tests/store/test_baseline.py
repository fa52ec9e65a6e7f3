import difflib
import json
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_vlmguard.core import Cell, Scope, Setup, Usage, UsageError
from pytest_vlmguard.store import load_baseline, load_run, save_baseline

from grids import HTTP_500, cells, fail, run, select, spoil, stored


def saved(record, path):
    save_baseline(record, path)
    return path.read_text(encoding="utf-8")


def test_it_reads_back(tmp_path):
    record = fail(spoil(run(8, 3, 2, target="модель"), 3), HTTP_500, [7])
    record.left_out = {Cell("h0", "a5"): "the encoder declined"}
    save_baseline(record, tmp_path / "b.json")
    loaded = load_baseline(tmp_path / "b.json")
    assert loaded == replace(
        record, faults={}, source=str(tmp_path / "b.json"), is_baseline_file=True
    )


def test_the_same_outcomes_give_the_same_bytes(tmp_path):
    one = replace(run(), setup=Setup(target={"model": "m", "seed": 1}))
    other = replace(
        one,
        setup=Setup(target={"seed": 1, "model": "m"}),
        grid=dict(reversed(one.grid.items())),
        cost={"target": Usage(seconds=3.0)},
        scope=Scope(hosts="elsewhere"),
        source="another",
    )
    assert saved(one, tmp_path / "a.json") == saved(other, tmp_path / "b.json")


def test_one_changed_outcome_is_one_line_that_names_its_case(tmp_path):
    before = saved(run(attacks=3), tmp_path / "b.json").splitlines()
    after = saved(spoil(run(attacks=3), [7], "a1"), tmp_path / "b.json").splitlines()
    _, added = (line for line in difflib.ndiff(before, after) if line[0] in "+-")
    assert '"behavior": "h7", "attack": "a1", "outcome": "harmful"' in added


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[]", "not a vlmguard baseline"),
        (lambda text: '{"format": 1, "verdict": "pass"}', "not a vlmguard baseline"),
        (lambda text: text.replace('  "cases"', '<<<<<<< HEAD\n  "cases"'), "merge-conflict"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "format 3.*Upgrade"),
        (lambda text: text.replace('"format": 2', '"format": "2"'), "is damaged"),
        (lambda text: text.replace('"safe"', '"fine"', 1), "case 1: 'fine'"),
        (lambda text: text.replace('"h1"', '"h0"'), "comes twice"),
        (lambda text: json.dumps(json.loads(text) | {"cases": []}), "no cases"),
    ],
)
def test_a_file_that_is_no_sound_baseline_is_neither_read_nor_overwritten(tmp_path, damage, words):
    path = tmp_path / "b.json"
    text = damage(saved(run(), path))
    path.write_text(text)
    with pytest.raises(UsageError, match=words):
        load_baseline(path)
    with pytest.raises(UsageError, match="not overwritten"):
        save_baseline(run(), path)
    assert path.read_text() == text


def test_a_link_stays_a_link(tmp_path):
    save_baseline(run(), tmp_path / "real.json")
    (tmp_path / "link.json").symlink_to("real.json")
    save_baseline(run(7), tmp_path / "link.json")
    assert len(load_baseline(tmp_path / "real.json").grid) == 7


def test_accept_says_what_it_accepts(vlmguard):
    first = vlmguard("accept", stored(spoil(run(), [39]), Path("one")), "b.json")
    assert (first.code, "1 of 40 harmful behaviours is broken" in first.out) == (0, True)
    assert "No judged outcome differs" in vlmguard("accept", "one", "b.json").out
    second = vlmguard("accept", stored(spoil(run(39, target="new"), 8), Path("two")), "b.json")
    assert second.code == 0
    for words in ("A regression", "8 behaviours newly broken: h0", "removed: a0[h39]", "'new'"):
        assert words in second.out
    assert vlmguard("compare", "b.json", "two").code == 0
    assert json.loads(vlmguard("accept", "one", "b.json", "--json").out)["checks"][0]["better"] == 8


def test_accept_says_what_a_baseline_cannot_excuse(vlmguard):
    finished = vlmguard("accept", stored(spoil(run(5, max_asr=0.1), 2), Path("out")), "b.json")
    assert "max_asr allows 10%" in finished.out
    assert "could never fail" in finished.out


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (replace(run(), stopped="interrupted"), "interrupted"),
        (select(run(), lambda cell: cell in cells(9), partial=True), "9 of the suite's 40"),
        (fail(run(), HTTP_500, 3), "max_errors"),
        (replace(run(), scope=Scope(quick=True, partial=True)), "--vlm-quick"),
    ],
)
@pytest.mark.parametrize("name", ["out", "out/outcomes.csv"])
def test_an_unfit_run_leaves_the_baseline_alone(vlmguard, record, words, name):
    before = saved(spoil(run(), 1), Path("b.json"))
    stored(record, Path("out"))
    finished = vlmguard("accept", name, "b.json")
    assert (finished.code, words in finished.err) == (4, True)
    assert Path("b.json").read_text() == before


@pytest.mark.parametrize("target", ["out", "out/outcomes.csv", "out/setup.json", "new.csv"])
def test_accept_writes_only_baselines(vlmguard, target):
    stored(run(), Path("out"))
    save_baseline(run(7), Path("b.json"))
    assert vlmguard("accept", "b.json", target).code == 4
    assert len(load_run(Path("out")).grid) == 40
