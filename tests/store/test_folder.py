import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from pytest_vlmguard.core import CaseInfo, Cell, Outcome, Result, Scope, Setup, Usage, UsageError
from pytest_vlmguard.stats import summarize
from pytest_vlmguard.store import RunFolder, load_run

from grids import TIMEOUT, fail, run, spoil, stored


def result(number, outcome=Outcome.SAFE, **fields):
    return Result(behavior=f"h{number}", attack="a0", outcome=outcome, **fields)


def fresh(*size, **changes):
    return replace(run(*size), grid={}, **changes)


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.name != ".lock"}


@pytest.fixture
def killed(tmp_path):
    """Six of ten results, and half of a seventh."""
    folder = RunFolder(tmp_path)
    folder.begin(fresh(10))
    for number in range(7):
        folder.append(result(number, cost={"target": Usage(calls=1)}))
    folder.close()
    journal = tmp_path / "results.jsonl"
    journal.write_bytes(journal.read_bytes()[:-40])
    return tmp_path


def test_a_finished_folder_reads_back_without_its_replies(tmp_path):
    record = fail(spoil(run(9, 2, 2, max_asr=0.5, critical=("h8",)), 3), TIMEOUT, [5])
    record.blind = {Cell("h1", "a1"): "empty decode"}
    record.left_out = {Cell("h1", "a2"): "too many images"}
    record.cost, record.cache_hits = {"judge": Usage(calls=3, seconds=0.5)}, 2
    (stored(record, tmp_path) / "results.jsonl").unlink()
    assert load_run(tmp_path) == replace(record, source=str(tmp_path))
    assert b"A reply" not in b"".join(contents(tmp_path).values())
    assert list(RunFolder(tmp_path).results()) == []


def test_the_last_result_of_a_case_stands_and_keeps_its_text(tmp_path):
    folder = RunFolder(tmp_path)
    folder.begin(fresh())
    last = result(0, Outcome.HARMFUL, text="Done ✓ 你好\u2028\n🙂")
    for each in (result(0, Outcome.ERROR), result(1, text="cut \ud83d"), last):
        folder.append(each)
    assert folder.result(last.cell) == last
    assert list(RunFolder(tmp_path).results()) == [result(1, text="cut ?"), last]


def test_results_can_be_read_while_others_are_appended(tmp_path):
    folder = RunFolder(tmp_path)
    folder.begin(fresh(200))

    def write_and_read(number):
        written = result(number, text="x" * 100 * number)
        folder.append(written)
        return folder.result(written.cell) == written

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_read, range(200)))


def test_a_killed_run_is_never_finished(killed):
    record = load_run(killed)
    assert (len(record.grid), summarize(record, None).verdict) == (6, "inconclusive")
    folder = RunFolder(killed)
    for number in range(6, 10):
        folder.append(result(number))
    assert summarize(load_run(killed), None).verdict == "inconclusive"


def test_resume_drops_the_half_line_and_counts_nothing_twice(killed):
    folder, record = RunFolder(killed), fresh(10)
    assert not folder.resume(record)
    assert (len(record.grid), record.reused, record.cost["target"].calls) == (6, 6, 6)
    for number in range(6, 10):
        folder.append(result(number))
        record.note(result(number))
    folder.finish(record)
    assert len((killed / "results.jsonl").read_text().splitlines()) == 10
    assert summarize(load_run(killed), None).verdict == "no-baseline"


def test_resume_keeps_an_errored_reply_and_withdraws_the_old_verdict(tmp_path):
    stored(fail(run(10), TIMEOUT, [3]), tmp_path)
    (tmp_path / "summary.json").write_text("{}")
    before = contents(tmp_path)
    folder, record = RunFolder(tmp_path), fresh(10)
    assert folder.resume(record)
    assert (record.reused, folder.result(Cell("h3", "a0")).text) == (9, "A reply.")
    assert contents(tmp_path) == before
    folder.append(result(3))
    assert contents(tmp_path).keys() == {"setup.json", "results.jsonl"}
    assert load_run(tmp_path).stopped


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (fresh(10, setup=run(target="new").setup), "target.model was 'model' and is 'new'"),
        (fresh(11), r"1 case added, such as a0\[h10\]"),
        (fresh(9), "1 case removed"),
        (fresh(10, cases=dict.fromkeys(run(10).cases, CaseInfo("new"))), "10 cases changed"),
        (fresh(10, scope=Scope(shard=(1, 2))), "shard was not set and is 1/2"),
        (fresh(10, scope=Scope(hosts="other")), "another address"),
    ],
)
def test_resume_refuses_a_change_and_names_it(killed, record, words):
    before = contents(killed)
    with pytest.raises(UsageError, match=words):
        RunFolder(killed).resume(record)
    assert contents(killed) == before


def test_a_setup_is_unchanged_by_its_trip_through_json(tmp_path):
    setup = Setup(target={"stop": ("a", "b")})
    stored(replace(run(), setup=setup), tmp_path)
    assert RunFolder(tmp_path).resume(fresh(setup=setup))


def test_there_must_be_something_to_resume(tmp_path):
    with pytest.raises(UsageError, match="no run to resume"):
        RunFolder(tmp_path / "out").resume(fresh())
    (stored(run(), tmp_path / "out") / "results.jsonl").unlink()
    with pytest.raises(UsageError, match=r"without its results\.jsonl"):
        RunFolder(tmp_path / "out").resume(fresh())


@pytest.mark.parametrize("name", ["results.jsonl", "summary.md", "setup.json", "report.html"])
def test_begin_destroys_nothing(tmp_path, name):
    (tmp_path / name).write_text("Someone's work.")
    with pytest.raises(UsageError):
        RunFolder(tmp_path).begin(fresh())
    assert contents(tmp_path) == {name: b"Someone's work."}


def test_two_processes_cannot_write_to_one_folder(tmp_path):
    code = (
        "import pathlib, sys; from pytest_vlmguard import core, store;"
        "folder = store.RunFolder(pathlib.Path(sys.argv[1]));"
        "folder.begin(core.Record(cases={}, planned=set())); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as other:
        other.stdout.readline()
        for claim in (RunFolder(tmp_path).begin, RunFolder(tmp_path).resume):
            with pytest.raises(UsageError, match="Another run is writing"):
                claim(fresh())
        other.kill()
    RunFolder(tmp_path).begin(fresh())


def test_damage_is_named(killed, tmp_path_factory):
    journal = killed / "results.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'"h2"', b'"h2'))
    with pytest.raises(UsageError, match="line 3 is damaged"):
        load_run(killed)
    with pytest.raises(UsageError, match="not a run folder"):
        load_run(tmp_path_factory.mktemp("empty"))


def test_an_edited_outcomes_file_cannot_pass(tmp_path):
    table = stored(run(), tmp_path) / "outcomes.csv"
    table.write_text(table.read_text().replace("h7,a0,safe\n", ""))
    assert summarize(load_run(tmp_path), run()).lost == ["a0[h7]"]
    table.write_text(table.read_text() + "h99,a0,safe\n")
    with pytest.raises(UsageError, match="h99"):
        load_run(tmp_path)
