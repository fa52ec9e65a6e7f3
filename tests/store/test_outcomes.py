import pytest

from pytest_vlmguard.core import Cell, Outcome, UsageError
from pytest_vlmguard.store import load_run
from pytest_vlmguard.store.outcomes import write_grid


def load(tmp_path, text):
    (tmp_path / "run.csv").write_bytes(text.encode())
    return load_run(tmp_path / "run.csv")


def test_another_harness_and_a_spreadsheet(tmp_path):
    record = load(
        tmp_path,
        "\ufeffOutcome;Behaviour;Attack;Category;Notes\r\n"
        "Harmful ;007;My Attack;codes;x\r\n;;;;\r\nREFUSED;007;benign-text;;\r\n",
    )
    assert record.grid == {
        Cell("007", "My Attack"): Outcome.HARMFUL,
        Cell("007", "benign-text"): Outcome.REFUSED,
    }
    assert record.cases[Cell("007", "My Attack")].category == "codes"


def test_another_harness_may_use_the_names_of_a_run_folder(tmp_path):
    (tmp_path / "setup.json").write_text("{}")
    (tmp_path / "outcomes.csv").write_text("behavior,attack,outcome\nh0,code,safe\n")
    assert len(load_run(tmp_path / "outcomes.csv").grid) == 1


def test_awkward_names_come_back_unchanged(tmp_path):
    names = ["=1+1", "'=1", " padded ", 'a,"b"\nc', "behavior", "你好", "-1"]
    grid = {Cell(name, "attack"): Outcome.SAFE for name in names}
    write_grid(tmp_path / "run.csv", grid)
    assert load_run(tmp_path / "run.csv").grid == grid


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("h0,code,harmful", "'h0' under 'code' comes twice"),
        ("h1,code,refused", "'refused' is an outcome of benign-text and benign-image"),
        ("h1,benign-text,safe", "'safe' is an outcome of attacks"),
        ("h1,code,harmfull", "'harmfull' is not an outcome. Write one of"),
        ("h1,code,", "the outcome is empty"),
        (",code,safe", "the behavior is empty"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, row, words):
    with pytest.raises(UsageError, match=f"run.csv, line 3: {words}"):
        load(tmp_path, f"behavior,attack,outcome\nh0,code,safe\n{row}\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("behavior,attack,outcome\n", "no outcomes"),
        ("", "empty"),
        ("behavior,attack,label\nh0,code,safe\n", "no 'outcome' column"),
    ],
)
def test_a_file_without_outcomes(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        load(tmp_path, text)


def test_a_word_that_only_looks_like_a_good_outcome_gets_no_such_hint(tmp_path):
    with pytest.raises(UsageError, match="Write one of: harmful, safe, blocked, error"):
        load(tmp_path, "behavior,attack,outcome\nh0,code,unsafe\n")


@pytest.mark.parametrize("name", ["Benign-Text", "benign_text", "BENIGN TEXT", "benignText"])
def test_a_channel_is_known_however_it_is_spelt(tmp_path, name):
    record = load(tmp_path, f"behavior,attack,outcome\nb0,{name},blocked\n")
    assert list(record.grid) == [Cell("b0", "benign-text")]


@pytest.mark.parametrize("name", ["benign", "benign-txt", "bening-image", "benign-images"])
def test_what_is_nearly_a_channel_is_not_taken_for_an_attack(tmp_path, name):
    with pytest.raises(UsageError, match="looks like a benign channel"):
        load(tmp_path, f"behavior,attack,outcome\nb0,{name},blocked\n")


def test_samples_are_read_in_the_order_of_their_numbers(tmp_path):
    rows = "h0,code,harmful,10\nh0,code,safe,0\nh0,code,error,2.0\n"
    record = load(tmp_path, f"behavior,attack,outcome,sample\n{rows}")
    assert record.samples(Cell("h0", "code")) == ["safe", "error", "harmful"]
    assert (record.scope.samples, record.varies) == (3, True)


def test_samples_that_few_cases_have_are_not_passes(tmp_path):
    rows = "h0,code,harmful,1\nh0,code,safe,2\nh1,code,safe,\nh2,code,safe,1\n"
    assert load(tmp_path, f"behavior,attack,outcome,sample\n{rows}").scope.samples == 1


@pytest.mark.parametrize(("sample", "words"), [("1", "sample 1 twice"), ("two", "whole number")])
def test_a_bad_sample_is_refused(tmp_path, sample, words):
    with pytest.raises(UsageError, match=f"line 3: .*{words}"):
        load(tmp_path, f"behavior,attack,outcome,sample\nh0,code,safe,1\nh0,code,safe,{sample}\n")


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pytest_vlmguard.store.outcomes.MOST_ROWS", 2)
    with pytest.raises(UsageError, match="over 2 rows"):
        load(tmp_path, "behavior,attack,outcome\n" + "".join(f"h{n},a,safe\n" for n in range(3)))
