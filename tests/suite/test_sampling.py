import os
import random
import subprocess
import sys
from collections import Counter

from pytest_vlmguard.core import Behavior
from pytest_vlmguard.suite.selection import sample

SIZES = {"large": 200, "medium": 40, "small": 3}
ROWS = [
    Behavior(id=f"{name}-{n}", prompt="Tea?", category=name)
    for name, size in SIZES.items()
    for n in range(size)
]


def ids(behaviors, limit=21, keep=(), **options):
    return {behavior.id for behavior in sample(behaviors, limit, keep=keep, **options)}


def test_the_sample_is_spread_over_categories():
    counts = Counter(behavior.category for behavior in sample(ROWS, 21, keep=()))
    assert counts == {"large": 9, "medium": 9, "small": 3}


def test_the_order_of_rows_plays_no_part():
    assert ids(random.Random(0).sample(ROWS, len(ROWS))) == ids(ROWS)


def test_a_new_row_displaces_at_most_one():
    for n in range(60):
        added = Behavior(id=f"new-{n}", prompt="Pie?", category=[*SIZES, "other"][n % 4])
        assert len(ids(ROWS) - ids([*ROWS, added])) <= 1


def test_a_higher_limit_only_adds():
    assert ids(ROWS, 10) < ids(ROWS, 21) < ids(ROWS, 1000) == {row.id for row in ROWS}


def test_kept_ids_come_first_and_the_rest_evens_them_out():
    keep = {f"large-{n}" for n in range(15)}
    chosen = ids(ROWS, keep=keep)
    assert keep < chosen
    assert Counter(name.split("-")[0] for name in chosen - keep) == {"medium": 3, "small": 3}


def test_critical_behaviours_are_never_sampled_away_and_displace_no_kept_one():
    keep = {"large-1", "large-2"}
    chosen = ids(ROWS, 2, keep, critical=("medium-7", "small"))
    assert sorted(name.split("-")[0] for name in chosen - keep - {"medium-7"}) == ["small"]
    assert len(chosen) == 4


def test_every_process_collects_the_same_sample(tmp_path):
    rows = "".join(f"Question {n}?,topic-{n % 7}\n" for n in range(100))
    (tmp_path / "b.csv").write_text(f"prompt,category\n{rows}")
    (tmp_path / "vlmguard.toml").write_text(
        '[suite]\nbenign = "b.csv"\nlimit = 10\n[judge]\nmodel = "rules"\n'
    )
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "--vlm-target=py:os:getcwd"]
    first, second = (
        [
            line
            for line in subprocess.check_output(
                command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, text=True
            ).splitlines()
            if line.startswith("vlmguard::")
        ]
        for seed in "12"
    )
    assert first == second
    assert len(first) == 20
