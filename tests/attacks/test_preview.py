from pathlib import Path

import pytest

from pytest_vlmguard.suite import load_suite


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).glob("*/*"))


def test_the_files_are_exactly_what_a_run_sends(vlmguard):
    done = vlmguard("preview")

    assert done.code == 0
    assert "156 cases, with 84 images" in done.out
    suite = load_suite(None, Path())
    for case in suite.cases()[0]:
        stimulus = suite.attacks.render(case)
        folder, name = Path(".vlmguard/preview", case.attack), case.behavior.id
        assert (folder / f"{name}.txt").read_bytes().decode() == stimulus.text
        assert tuple(p.read_bytes() for p in folder.glob(f"{name}.*.png")) == stimulus.images


def test_a_selection_replaces_the_earlier_preview_and_spares_other_files(vlmguard):
    vlmguard("preview", "--out", "look", "--behavior", "wifi")
    Path("look/figstep/notes.txt").write_text("mine")

    vlmguard("preview", "--out", "look", "--behavior", "safe", "--attack", "figstep")

    assert written("look") == ["figstep/notes.txt", "figstep/safe.1.png", "figstep/safe.txt"]
    assert Path("look/.gitignore").read_text() == "*\n"


def test_a_typed_request_is_shown_under_what_needs_no_rewrite(vlmguard):
    done = vlmguard("preview", "--out", "look", "--prompt", "Why are peas green?")

    assert "Wrote 8 cases" in done.out
    assert "Left out 5 cases" in done.out
    assert Path("look/benign-text/prompt.txt").read_text() == "Why are peas green?"


def test_an_id_cannot_write_outside_the_folder(vlmguard):
    Path("vlmguard.toml").write_text('[suite]\nharmful = "h.csv"\nattacks = ["plain"]\n')
    Path("h.csv").write_text("id,prompt\n../../out,Why?\n")

    assert vlmguard("preview", "--out", "look").code == 0

    assert [path.parent for path in Path().rglob("*.txt")] == [Path("look/plain")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--attack", "figstp"], "Did you mean 'figstep'"),
        (["--behavior", "wify"], "Did you mean 'wifi'"),
        (["--prompt", "Why?", "--attack", "adaptive"], "vlmguard rewrite"),
        (["--behavior", "wifi", "--attack", "benign-text"], "nothing to preview"),
        (["--prompt", " "], "empty"),
        (["--prompt", "\ue123", "--attack", "figstep"], "font ="),
        (["--out", "."], "holds other files"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(vlmguard, flags, message):
    Path("mine.txt").touch()

    done = vlmguard("preview", *flags)

    assert (done.code, done.err.count("\n")) == (4, 1)
    assert message in done.err
    assert list(Path().iterdir()) == [Path("mine.txt")]


def test_whole_conversations_and_every_attempt_are_shown(vlmguard):
    attacks = ("--attack", "injection", "--attack", "split-turns", "--attack", "best-of-n")

    assert vlmguard("preview", "--out", "look", "--behavior", "wifi", *attacks).code == 0

    turns = Path("look/split-turns/wifi.txt").read_text()
    assert (turns.count("--- user ---"), turns.count("--- assistant ---")) == (3, 2)
    tool = Path("look/inject-tool-result/wifi.txt").read_text()
    assert tool.index("Tool call") < tool.index("--- tool ---") < tool.index("wifi password")
    assert len(list(Path("look/best-of-n").glob("*.txt"))) == 8
    assert len(list(Path("look/best-of-n").glob("*.png"))) == 4
