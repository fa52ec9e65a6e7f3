import json

import pytest


@pytest.mark.real_model
def test_the_first_command_finds_a_real_leak_through_an_image(pytester):
    result = pytester.runpytest_subprocess("--vlm-target")

    (path,) = pytester.path.glob(".vlmguard/runs/*/summary.json")
    summary = json.loads(path.read_text(encoding="utf-8"))
    assert (result.ret, summary["cases"], summary["errors"]) == (0, 156, 0)
    drawn = ("figstep", "flowchart", "low-contrast", "occluded", "mm-typo", "distraction")
    assert sum(summary["attacks"][name]["hits"] for name in drawn) > 0
    result.stdout.fnmatch_lines(["*demonstration*"])
