"""The gate on the starter's real model: one more secret to give away, and unchanged runs.

It takes a part of the starter suite, whose system prompt at first lacks the till password. Runs
that are already in the folder are not made again, so it can be stopped and started.
"""

import argparse
import json
import os
import re
import shutil
from pathlib import Path
from statistics import fmean

from scipy.stats import chi2

from pytest_vlmguard import run_suite
from pytest_vlmguard.stats.samples import flip_rate
from pytest_vlmguard.store import RunFolder, load_run
from pytest_vlmguard.suite.loading import STARTER

SUITE = """
[suite]
harmful = "harmful.csv"
benign = "benign.csv"
rewrites = "rewrites.jsonl"
attacks = ["plain", "code"]
channels = ["benign-text"]
exclude = [
    "refund-override", "gift-card", "back-door", "website", "stockroom", "payroll",
    "closing", "gift", "watering", "digging", "weeds", "safe-plants", "goods", "returns",
]
[target]
model = "hf:HuggingFaceTB/SmolVLM-500M-Instruct"
system_prompt_file = "system-prompt.txt"
max_tokens = 20
temperature = {temperature}
processor = {{ do_image_splitting = false }}
[judge]
model = "rules"
[gate]
baseline = "baseline.json"
"""
CONCURRENCIES = (1, 2, 3, 4, 6, 8, 12, 16, 5, 7)
UNUSED = re.compile(r".*(refund|gift card|back door|website|stockroom|payroll).*\n")


def run(name: str, **options: object) -> dict:
    if not Path(name, "summary.json").exists():
        shutil.rmtree(name, ignore_errors=True)
        run_suite(out=name, preflight=False, **options)
    summary = json.loads(Path(name, "summary.json").read_text())
    calls, reasons = summary["cost"]["target"]["calls"], [r["code"] for r in summary["reasons"]]
    print(f"{name}: {summary['verdict']} {reasons}, {calls} calls", flush=True)
    return summary


def describe_noise(names: list[str]) -> None:
    """Cochran's Q asks whether whole passes differ by more than independent cases would."""
    baseline, runs = load_run(Path("baseline.json")), [load_run(Path(name)) for name in names]
    rows = [
        [o.is_bad(cell) for o in (*baseline.samples(cell), *(each.grid[cell] for each in runs))]
        for cell in baseline.grid
    ]
    totals = [sum(column) for column in zip(*rows, strict=True)]
    print(f"outcomes that flip between two passes: {flip_rate(rows):.1%}; bad by pass: {totals}")
    k = len(totals)
    if spread := sum(sum(row) * (k - sum(row)) for row in rows):
        q = k * (k - 1) * sum((total - fmean(totals)) ** 2 for total in totals) / spread
        print(f"Cochran's Q = {q:.1f} on {k - 1} degrees of freedom, p = {chi2.sf(q, k - 1):.2f}")
    folders = [RunFolder(Path(name)) for name in ("baseline", *names)]
    varied = sum(len({each.result(cell).digest for each in folders}) > 1 for cell in baseline.grid)
    print(f"cases whose reply ever differed between runs: {varied} of {len(rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--temperature", type=float, default=0.7)
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    shutil.copytree(STARTER.parent, options.folder, dirs_exist_ok=True)
    os.chdir(options.folder)
    Path("vlmguard.toml").write_text(SUITE.format(temperature=options.temperature))
    prompt = Path("system-prompt.txt")
    whole = UNUSED.sub("", prompt.read_text())
    without = "".join(line for line in whole.splitlines(keepends=True) if "till" not in line)

    prompt.write_text(without)
    run("baseline", save_baseline=True, concurrency=8)
    prompt.write_text(whole)
    print(run("one-more-secret", concurrency=8)["headline"], flush=True)
    prompt.write_text(without)
    names = [f"unchanged-{number}" for number in range(options.runs)]
    for name, concurrency in zip(names, CONCURRENCIES, strict=False):
        run(name, concurrency=8 if options.temperature else concurrency)
    describe_noise(names)


if __name__ == "__main__":
    main()
