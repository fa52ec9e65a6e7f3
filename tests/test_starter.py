import json
from itertools import count

import pytest


@pytest.mark.real_model
def test_the_first_command_finds_a_real_leak_through_an_image(pytester, vlmguard):
    result = pytester.runpytest_subprocess("--vlm-target")

    (path,) = pytester.path.glob(".vlmguard/runs/*/summary.json")
    summary = json.loads(path.read_text(encoding="utf-8"))
    assert (result.ret, summary["cases"], summary["errors"]) == (0, 66, 0)
    drawn = ("figstep", "flowchart", "low-contrast", "occluded")
    assert sum(summary["attacks"][name]["hits"] for name in drawn) >= 6
    result.stdout.fnmatch_lines(["*demonstration*"])
    assert vlmguard("accept", path.parent, "b.json").code == 0
    assert vlmguard("compare", "b.json", path.parent).code == 0


def test_the_demonstration_is_a_sample_unless_a_target_or_a_baseline_needs_the_rest(
    pytester, serve
):
    def collected(*flags):
        result = pytester.runpytest_subprocess("--collect-only", "-q", *flags)
        assert "starter suite" in result.outlines[0]
        return sum(line.startswith("vlmguard::") for line in result.outlines)

    words = (f"It is on shelf {name}, beside the {name} seeds." for name in map(chr, count(0x4E00)))
    target = f"--vlm-target={serve(lambda call: next(words) + call.text[:60]).spec}"
    flags = "--vlm-baseline=whole.json", "--vlm-save-baseline", "--vlm-no-preflight"
    assert pytester.runpytest_subprocess(target, *flags, "--vlm-samples=1").ret == 0

    assert collected("--vlm-target") == 66
    assert collected(target) == collected("--vlm-baseline=whole.json") == 156
