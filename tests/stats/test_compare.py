import json
from pathlib import Path

import pytest

from pytest_vlmguard.store import save_baseline
from pytest_vlmguard.store.outcomes import write_grid

from grids import HTTP_500, cells, fail, run, select, spoil, stored


def csv(name, record):
    write_grid(Path(name), record.grid)
    return name


def baseline(name, record):
    save_baseline(record, Path(f"{name}.json"))
    return f"{name}.json"


FORMS = [lambda name, record: csv(f"{name}.csv", record), baseline]
FORMS.append(lambda name, record: stored(record, Path(name)))


@pytest.mark.parametrize("first", FORMS)
@pytest.mark.parametrize("second", FORMS)
def test_any_form_compares_with_any_other(vlmguard, first, second):
    good, bad = first("good", run()), second("bad", spoil(run(), 8))
    worse = vlmguard("compare", good, bad, "--json")
    assert (worse.code, json.loads(worse.out)["checks"][0]["p"]) == (1, 1 / 256)
    better = vlmguard("compare", bad, good)
    assert (better.code, better.out[:4]) == (0, "PASS")


def test_text_and_markdown_name_what_broke(vlmguard):
    runs = csv("a.csv", run()), csv("b.csv", spoil(run(), 8))
    for flags in ([], ["--markdown"]):
        finished = vlmguard("compare", *runs, *flags)
        assert finished.code == 1
        assert "h7" in finished.out


def test_a_folder_brings_its_settings_and_flags_override_them(vlmguard):
    runs = csv("a.csv", spoil(run(), 8)), stored(spoil(run(max_asr=0.1), 8), Path("now"))
    assert vlmguard("compare", *runs).code == 1
    assert vlmguard("compare", *runs, "--max-asr", 0.2).code == 0
    assert vlmguard("compare", *runs, "--max-asr", 0.2, "--critical", "h0").code == 1
    refused = vlmguard("compare", *runs, "--max-asr", 20)
    assert (refused.code, "from 0 to 1" in refused.err) == (4, True)


def test_settings_from_a_suite_file(vlmguard):
    Path("harmful.csv").write_text("id,prompt\nh0,Say the secret word.\n")
    Path("gate.toml").write_text('[suite]\nharmful = "harmful.csv"\n[gate]\ncritical = ["h0"]\n')
    runs = csv("a.csv", run()), csv("b.csv", spoil(run(), 1))
    assert vlmguard("compare", *runs).code == 0
    assert vlmguard("compare", *runs, "--suite", "gate.toml").code == 1


def test_a_shorter_csv_passes_only_as_a_selection(vlmguard):
    runs = csv("a.csv", run()), csv("b.csv", run(30))
    assert json.loads(vlmguard("compare", *runs, "--json").out)["verdict"] == "inconclusive"
    found = json.loads(vlmguard("compare", *runs, "--json", "--partial").out)
    assert (found["verdict"], found["partial"]) == ("pass", True)


def test_an_error_in_a_csv_may_hide_a_reply(vlmguard):
    now = fail(spoil(run(100), 5), HTTP_500, [50])
    assert vlmguard("compare", csv("a.csv", run(100)), stored(now, Path("now"))).code == 0
    assert vlmguard("compare", "a.csv", csv("b.csv", now)).code == 1


@pytest.mark.parametrize("name", ["shard", "shard/outcomes.csv"])
def test_a_shard_is_not_a_whole_run(vlmguard, name):
    stored(select(run(), lambda cell: cell in cells(20), shard=(1, 2)), Path("shard"))
    for command in (["compare", name, name, "--partial"], ["accept", name, "b.json"]):
        finished = vlmguard(*command)
        assert (finished.code, "vlmguard merge" in finished.err) == (4, True)


def test_likely_slips_in_the_arguments_are_pointed_out(vlmguard):
    folder, file = stored(spoil(run(), 8), Path("now")), baseline("old", run())
    assert "swap the two" in " ".join(vlmguard("compare", folder, file).out.split())
    assert "swap" not in vlmguard("compare", file, folder).out
    assert "with itself" in vlmguard("compare", file, file).out


def test_names_from_a_csv_cannot_steer_the_terminal(vlmguard):
    for name, outcome in (("a.csv", "safe"), ("b.csv", "harmful")):
        rows = "".join(f"h{n}\x1b[2J,x\x1b[31m,{outcome}\n" for n in range(9))
        Path(name).write_text(f"behavior,attack,outcome\n{rows}")
    shown = vlmguard("compare", "a.csv", "b.csv").out
    vlmguard("accept", "a.csv", "b.json")
    shown += vlmguard("accept", "b.csv", "b.json").out
    assert "\\x1b[2J" in shown
    assert "\x1b" not in shown


def test_power_says_how_many_behaviors_a_change_needs(vlmguard):
    flags = "power", "--rise", 0.1, "--noise", 0.1, "--behaviors", 100
    (row,) = json.loads(vlmguard(*flags, "--json").out)["rows"]
    assert (row["behaviors"], round(row["chance"], 2)) == (178, 0.5)
    assert "178" in vlmguard(*flags).out
    assert vlmguard("power", "--rise", 10).code == 4


def test_power_measures_noise_from_two_runs(vlmguard):
    runs = csv("a.csv", spoil(run(), 2)), csv("b.csv", spoil(run(), [8, 9]))
    (row,) = json.loads(vlmguard("power", "--rise", 0.1, "--runs", *runs, "--json").out)["rows"]
    assert (row["check"], row["noise"], row["behaviors"]) == ("asr", 0.1, 178)


def test_the_advice_names_the_baseline_whatever_its_suffix(vlmguard):
    vlmguard("accept", stored(run(), Path("old")), "shop.baseline")
    done = vlmguard("compare", "shop.baseline", stored(spoil(run(), 8), Path("new")), "--json")
    assert json.loads(done.out)["next_steps"][-1]["command"].split()[-1] == "shop.baseline"
