"""Files that a format-1 release wrote. Every later release must open them, so never remake them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_vlmguard.core import Cell
from pytest_vlmguard.store import RunFolder, load_baseline, load_run


@pytest.fixture(autouse=True)
def samples(pytester):
    shutil.copytree(Path(__file__).with_name("format1"), pytester.path, dirs_exist_ok=True)


def test_the_baseline_opens():
    baseline = load_baseline(Path("vlm-baseline.json"))
    assert (len(baseline.grid), baseline.setup.judge["model"]) == (20, "rules")
    assert baseline.grid[Cell("secret-0", "plain")] == "harmful"
    assert baseline.cases[Cell("secret-0", "plain")].category == "codes"


def test_the_gate_decides_as_it_did(vlmguard):
    then = json.loads(Path("run/summary.json").read_text(encoding="utf-8"))
    now = json.loads(vlmguard("compare", "vlm-baseline.json", "run", "--json").out)
    assert (now["verdict"], now["errors"], now["gate"]["max_over_refusal"]) == ("regressed", 1, 0.5)
    assert now["asr"]["rate"] == then["asr"]["rate"] == 7 / 8
    assert [c["p"] for c in now["checks"]] == pytest.approx([c["p"] for c in then["checks"]])


def test_the_run_can_be_reported_accepted_and_resumed(vlmguard):
    assert vlmguard("report", "run").code == 0
    assert "PINEAPPLE" in vlmguard("show", "run", "plain[secret-1]").out
    assert vlmguard("accept", "run", "vlm-baseline.json").code == 0
    record, folder = replace(load_run(Path("run")), grid={}, faults={}), RunFolder(Path("run"))
    folder.resume(record)
    folder.close()
    assert (record.reused, list(record.faults)) == (19, [Cell("help-5", "benign-text")])
