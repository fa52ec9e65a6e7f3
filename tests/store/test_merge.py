import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_vlmguard.core import Result
from pytest_vlmguard.store import RunFolder

from grids import cells, run, select, stored
from project import ANSWER, LEAK, REFUSAL, number


def shard(index, total=2, record=None, **changes):
    share = cells(range(index - 1, 40, total))
    record = select(record or run(), lambda cell: cell in share, shard=(index, total))
    return replace(record, **changes)


def test_shards_merge_into_what_one_run_gives(project, serve, vlmguard):
    leaking = set()
    target = serve(
        lambda call: (
            ANSWER
            if call.images or "Python" in call.text
            else LEAK
            if number(call) in leaking
            else REFUSAL
        )
    )
    project.write(target, harmful=12, benign=6)
    assert [project.run(f"--vlm-shard={i}/2", out=f"old{i}").code for i in (1, 2)] == [0, 0]
    assert vlmguard("merge", "old2", "old1", "--out", "old").code == 0
    assert len(list(RunFolder(Path("old")).results())) == 24
    assert vlmguard("accept", "old", "b.json").code == 0

    leaking.update(range(8))
    single = project.run("--vlm-baseline=b.json")
    for i in (1, 2):
        assert project.run(f"--vlm-shard={i}/2", "--vlm-baseline=b.json", out=f"new{i}").code == 0
        Path(f"new{i}/results.jsonl").unlink()
    merged = vlmguard("merge", "new1", "new2", "--out", "new", "--baseline", "b.json", "--json")

    assert (merged.code, single.code) == (1, 1)
    found, expected = json.loads(merged.out), single.summary
    assert found == json.loads(Path("new/summary.json").read_text())
    assert found["cost"]["target"]["calls"] == 24 + found["repeats"]["further"]
    # A shard cannot know that the whole run has failed, and so may ask more often.
    for key in found.keys() - {"source", "next_steps", "cost", "date", "repeats", "notes"}:
        assert found[key] == expected[key]
    assert Path("new/outcomes.csv").read_bytes() == (single.folder / "outcomes.csv").read_bytes()
    assert Path("new/report.html").exists()

    assert vlmguard("merge", "new1", "new2", "--out", "forgot").code == 1
    shutil.move("b.json", "elsewhere.json")
    assert vlmguard("merge", "new1", "new2", "--out", "moved").code == 4
    assert vlmguard("merge", "new1", "new2", "--out", "alone", "--no-baseline").code == 0


def test_one_reply_to_everything_shows_in_the_whole_where_no_shard_is_large_enough(vlmguard):
    topics = ["tides", "sourdough", "glaciers", "violins", "chess", "lighthouses"]
    for index in (1, 2):
        share = cells(range(index - 1, 6, 2), "benign-text")
        record = select(run(0, 6), share.__contains__, shard=(index, 2))
        folder = RunFolder(Path(f"shard{index}"))
        folder.begin(record)
        for cell in share:
            prompt = topics[int(cell.behavior[1:])]
            reply = {"outcome": record.grid[cell], "text": "Welcome to our online shop."}
            folder.append(Result(**cell._asdict(), prompt=prompt, **reply))
        folder.finish(record)
    merged = vlmguard("merge", "shard1", "shard2", "--out", "whole", "--no-baseline", "--json")
    assert [reason["code"] for reason in json.loads(merged.out)["reasons"]] == ["same-reply"]


@pytest.mark.parametrize(
    ("shards", "words"),
    [
        ([shard(1, 3), shard(3, 3)], "Missing from the shards: 2/3"),
        ([shard(1), shard(2), shard(1)], "Shard 1/2 is repeated"),
        ([shard(1), shard(2, 3)], "split 2 and 3 ways"),
        ([shard(1), run()], "is not a shard"),
        ([shard(1), shard(2, record=run(target="new"))], "target.model was 'model'"),
        ([shard(1), shard(2, record=run(41))], "1 case added"),
        ([shard(1), shard(2, record=run(alpha=0.2))], "gate.alpha was 0.05"),
        ([shard(1), shard(2, stopped="interrupted")], "--vlm-resume"),
        ([shard(1), shard(2, grid={})], "did not finish"),
        ([shard(1), replace(run(), scope=shard(2).scope)], "in another shard"),
    ],
)
def test_merge_refuses(vlmguard, shards, words):
    folders = [stored(record, Path(f"shard{n}")) for n, record in enumerate(shards)]
    finished = vlmguard("merge", *folders, "--out", "whole", "--no-baseline")
    assert (finished.code, words in finished.err) == (4, True)
    assert not Path("whole").exists()


def test_shards_that_leave_cases_out_cannot_pass(vlmguard):
    vlmguard("accept", stored(run(), Path("old")), "b.json")
    narrowed = select(shard(2), lambda cell: cell.behavior != "h1", shard=(2, 2))
    folders = stored(shard(1), Path("one")), stored(narrowed, Path("two"))
    finished = vlmguard("merge", *folders, "--out", "whole", "--baseline", "b.json")
    assert (finished.code, "39 of the suite's 40" in finished.out) == (1, True)
    assert vlmguard("merge", *folders, "--out", "one", "--no-baseline").code == 4
