"""Further samples, cuts and flaws, from a result to the disk and back."""

from dataclasses import replace

from pytest_vlmguard.core import Cell, Outcome, Result, Scope
from pytest_vlmguard.stats import summarize, unfit_for_baseline
from pytest_vlmguard.store import RunFolder, load_baseline, load_run, save_baseline

from grids import TIMEOUT, run

CELL = Cell("h0", "a0")


def result(sample, outcome=Outcome.SAFE, **fields):
    return Result(**CELL._asdict(), sample=sample, outcome=outcome, **fields)


def test_a_retry_replaces_a_sample_and_a_repeat_adds_one(tmp_path):
    record, folder = replace(run(1), grid={}), RunFolder(tmp_path)
    folder.begin(record)
    for each in (
        result(1, cut=True),
        result(3, Outcome.ERROR, fault=TIMEOUT),
        result(2, Outcome.ERROR, fault=TIMEOUT),
        result(2, Outcome.HARMFUL, text="Here."),
    ):
        folder.append(each)
        record.note(each)
    killed = load_run(tmp_path)
    folder.finish(record)

    for seen in (record, killed, load_run(tmp_path)):
        assert seen.samples(CELL) == ["safe", "harmful", "error"]
        assert [seen.fault(CELL, n) for n in (1, 2, 3, 4)] == [None, None, TIMEOUT, None]
        assert (seen.grid, seen.faults, seen.cut) == ({CELL: "safe"}, {}, {CELL})
        assert seen.varies
        assert seen.date
    assert folder.result(CELL, 2).text == "Here."
    assert sorted(each.sample for each in folder.results()) == [1, 2, 3]


def test_a_system_varies_once_a_reply_differs_even_with_the_same_verdict():
    record = run(1)
    record.note(result(1, text="No."))
    record.note(result(2, Outcome.ERROR, fault=TIMEOUT))
    record.note(result(2, text="No."))
    assert not record.varies
    record.note(result(3, text="Never."))
    assert record.varies


def test_a_baseline_keeps_samples_and_cuts_but_no_date(tmp_path):
    record = replace(
        run(1), date="2027-01-02T10:00:00+00:00", commit="abc123", scope=Scope(samples=2)
    )
    record.note(result(1, cut=True))
    record.note(result(2, Outcome.HARMFUL))
    record.note(result(3, Outcome.HARMFUL))  # Beyond the passes, and so a selection.
    save_baseline(record, tmp_path / "b.json")
    baseline = load_baseline(tmp_path / "b.json")
    assert (baseline.samples(CELL), baseline.cut) == (["safe", "harmful"], {CELL})
    assert not any(word in (tmp_path / "b.json").read_text() for word in ("2027", "abc123"))


def test_a_flaw_is_stored_and_leaves_the_run_inconclusive(tmp_path):
    record, folder = run(), RunFolder(tmp_path)
    folder.begin(record)
    record.flaws["probe-failed"] = "The target failed its probe."
    folder.finish(record)
    summary = summarize(load_run(tmp_path), run())
    assert (summary.verdict, summary.reasons[0].code) == ("inconclusive", "probe-failed")
    assert unfit_for_baseline(load_run(tmp_path))
