"""What a run shows while it works, where there is no terminal."""

import re

import pytest

from project import REFUSAL

OFTEN = """
from pytest_vlmguard.core import progress

progress._LOG_SECONDS = 0.1
"""
LINE = re.compile(r"vlmguard \d+/\d+: \d+ harmful, \d+ refused, \d+ errors?(, [\d:]+ left)?")


@pytest.mark.parametrize("flags", [[], ["-q"], ["-v"], ["-n2"]])
def test_in_a_log_each_progress_line_stands_alone(project, serve, flags):
    project.write(serve(lambda call: REFUSAL, delay=0.2), harmful=6)
    project.pytester.makepyfile(conftest=OFTEN, test_own="def test_own(): pass")

    lines = project.run("--vlm-concurrency=1", *flags).output.splitlines()

    shown = [line for line in lines if " harmful, " in line]
    assert len(shown) >= 3
    assert all(map(LINE.fullmatch, shown))
    assert "vlmguard" not in map(str.strip, lines)
