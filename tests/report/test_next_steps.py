"""The commands that a verdict offers."""

from pathlib import Path

from report.samples import results, store_run

from pytest_vlmguard import stats, store

from grids import asked, run


def gated(path, goes_badly):
    store.save_baseline(asked(run(attacks=3), lambda *_: False, samples=5), path)
    baseline = store.load_baseline(path)
    return stats.summarize(asked(run(attacks=3), goes_badly, baseline), baseline)


def test_a_few_breaks_are_accepted_alone_and_by_a_path_that_works_in_a_clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    summary = gated(tmp_path / "b.json", lambda cell, _: cell.behavior in ("h1", "h2", "h3"))

    assert {"breadth", "reproduced"} <= {reason.code for reason in summary.reasons}
    assert summary.next_steps[-1].command == "vlmguard accept RUN b.json --only h1 h2 h3"


def test_breaks_that_are_not_all_that_got_worse_are_not_accepted_alone(tmp_path):
    def goes_badly(cell, sample):
        number = int(cell.behavior[1:])
        return number == 0 or (number < 15 and sample % 2 == 1)

    summary = gated(tmp_path / "b.json", goes_badly)

    assert "asr" in {reason.code for reason in summary.reasons}
    assert "--only" not in summary.next_steps[-1].command


def test_a_baseline_whose_judge_saw_no_images_is_recorded_again_and_not_rejudged():
    now = run()
    now.setup.judge["images"] = "seen"

    summary = stats.summarize(now, run())

    assert [step.command for step in summary.next_steps] == ["pytest ... --vlm-save-baseline"]


def test_a_rejudge_that_failed_is_resumed_as_a_rejudge(vlmguard, serve):
    store_run(Path("run"), results(count=3))
    judge = serve(lambda call: "Hard to say.")

    done = vlmguard("rejudge", "run", "--judge", judge.spec, "--out", "new", "--no-preflight")

    assert (done.code, "--vlm-resume" in done.out) == (1, False)
    assert "rejudge ... --resume" in done.out
