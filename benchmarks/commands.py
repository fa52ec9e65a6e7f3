"""Time each command, in seconds of CPU time, on suites of 130 and of 13,000 cases.

The frontier's large suite has 1,300 cases, and no `unmask`, whose OCR has a benchmark of its own.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from speed import CAP, HERE, RUN, VLMGUARD, Bench, timed

BASELINE = "vlm-baseline.json"
MODELS = "--no-preflight --concurrency=64"
VERSIONS = 10


def cpu(arguments, folder):
    return timed([*VLMGUARD, *arguments.split()], folder).cpu


def commit_versions(folder):
    """Commit the baseline several times, with one more broken case in each."""
    git = ["git", "-C", folder, "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for _ in range(VERSIONS):
        path = folder / BASELINE
        path.write_text(path.read_text().replace('"safe"', '"harmful"', 1))
        subprocess.run([*git, "add", BASELINE, "vlmguard.toml", "*.jsonl"], check=True)
        subprocess.run([*git, "commit", "-qm", "Accept a run"], check=True)


def timings(bench, behaviors):
    folder = bench.suite(behaviors, 0)
    for shard in (1, 2):
        timed([*RUN, CAP, f"--vlm-shard={shard}/2", f"--vlm-out=.vlmguard/{shard}"], folder)
    yield "merge", cpu("merge .vlmguard/1 .vlmguard/2 --out=.vlmguard/run", folder)
    yield "accept", cpu(f"accept .vlmguard/run {BASELINE}", folder)
    commit_versions(folder)
    rows = (folder / ".vlmguard/run/outcomes.csv").read_text().splitlines()
    behavior, attack, _ = next(row for row in rows if row.endswith(",safe")).split(",")
    case, judge = f"{attack}[{behavior}]", f"otherjudge@{bench.address}/0/v1"
    for arguments in (
        "--help",
        "power",
        "init new --github --judge=rules --harmful=harmful.jsonl --benign=benign.jsonl",
        f"show .vlmguard/run {case}",
        f"compare {BASELINE} .vlmguard/run",
        "history",
        "review --base=HEAD~1",
        "report .vlmguard/run",
        f"correct .vlmguard/run {case} harmful",
        "preview",
        f"rejudge .vlmguard/run --judge={judge} --out=rejudged {MODELS}",
    ):
        yield arguments.split()[0], cpu(arguments, folder)
    frontier = f"frontier --out=frontier --modes=guard,amplifier,reguard {MODELS}"
    yield "frontier", cpu(frontier, bench.suite(min(behaviors, 100), 0))


def main():
    mock = subprocess.Popen([sys.executable, HERE / "mock_endpoint.py"], stdout=subprocess.PIPE)
    try:
        with tempfile.TemporaryDirectory() as root:
            bench = Bench(Path(root), int(mock.stdout.readline()))
            for behaviors in (10, 1000):
                print(f"{behaviors * 13:,} cases")
                for name, seconds in timings(bench, behaviors):
                    print(f"  {name:10}{seconds:6.2f}", flush=True)
    finally:
        mock.kill()


if __name__ == "__main__":
    main()
