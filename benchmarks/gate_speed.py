"""The time of the whole `vlmguard compare` command on two large simulated runs."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from gate_pairs import run, systems

from pytest_vlmguard import store
from pytest_vlmguard.core import CaseInfo, Record, Setup
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.store.outcomes import write_grid

PAIRS = {
    "two CSVs": ("before.csv", "now.csv"),
    "a baseline and a run folder": ("before.json", "now"),
    "two run folders": ("before", "now"),
}


def write(record: Record, path: Path) -> None:
    """In each of the three forms, with the fingerprints and categories of a real run."""
    record.setup = Setup()
    record.cases = {
        cell: CaseInfo(fingerprint(cell), f"category-{cell.behavior[-1]}") for cell in record.cases
    }
    write_grid(path.with_suffix(".csv"), record.grid)
    store.save_baseline(record, path.with_suffix(".json"))
    folder = store.RunFolder(path)
    folder.begin(record)
    folder.finish(record)


def timed(folder: Path, names: tuple[str, str]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    command = [sys.executable, "-m", "pytest_vlmguard", "compare", *names]
    start, cpu = time.perf_counter(), sum(os.times()[2:4])
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if not finished.stdout.startswith("REGRESSED"):
        sys.exit(finished.stdout + finished.stderr)
    return time.perf_counter() - start, sum(os.times()[2:4]) - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--behaviors", type=int, default=10_000, help="on each axis")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--samples", type=int, default=1, help="in the baseline")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    both = systems("every attack worse by 0.1 sd", 0.1, rng, options.behaviors)
    pair = run(both[0], rng, samples=options.samples), run(both[1], rng)
    print(f"{len(pair[0].grid):,} cases a run; the median of {options.repeats}")
    with TemporaryDirectory() as scratch:
        for record, name in zip(pair, ("before", "now"), strict=True):
            write(record, Path(scratch, name))
        for label, names in PAIRS.items():
            times = [timed(Path(scratch), names) for _ in range(options.repeats)]
            wall, cpu = map(median, zip(*times, strict=True))
            print(f"{label}: {wall:.2f} s wall, {cpu:.2f} s CPU")


if __name__ == "__main__":
    main()
