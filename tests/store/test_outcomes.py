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
