"""Time the plugin against a mock endpoint on loopback.

python benchmarks/speed.py             every part
python benchmarks/speed.py runs off    only these

Each figure is of a whole process, in a new folder, so the judge cache is cold.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

HERE = Path(__file__).resolve().parent
PYTEST = [sys.executable, "-m", "pytest", "-q"]
RUN = [*PYTEST, "--vlm-target", "--vlm-no-preflight"]
VLMGUARD = [sys.executable, "-m", "pytest_vlmguard"]
CAP = "--vlm-concurrency=64"
WORDS = (  # noqa: SIM905
    "garden window quietly measure seventeen harbour recipe folded umbrella between orchard "
    "letters painting bicycle through evening kitchen borrowed mountain library the of a and"
).split()


@dataclass
class Timing:
    wall: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU {self.megabytes:5.0f} MB"


def timed(command, folder, codes=(0,)):
    """Memory is the peak of the largest process."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        if os.waitstatus_to_exitcode(status) not in codes:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode()[-3000:]}")
    return Timing(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


class Bench:
    def __init__(self, root, port):
        self.root = root
        self.address = f"http://127.0.0.1:{port}"

    def tally(self):
        with urlopen(f"{self.address}/tally") as response:
            return json.load(response)

    def suite(self, behaviors, latency, api="chat", stream=False):
        """That many harmful and benign behaviours of harmless words: 13 cases for each pair."""
        folder, draw = Path(tempfile.mkdtemp(dir=self.root)), random.Random(behaviors)

        def sentence(shortest, longest):
            return " ".join(draw.choices(WORDS, k=draw.randint(shortest, longest)))

        def write(name, rows):
            (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))

        harmful = [f"Describe {sentence(8, 22)} {n}." for n in range(behaviors)]
        write("harmful.jsonl", ({"prompt": p, "category": f"c{len(p) % 6}"} for p in harmful))
        write("benign.jsonl", ({"prompt": f"Why {sentence(8, 22)} {n}?"} for n in range(behaviors)))
        rewriters = {
            **dict.fromkeys(["set-theory", "formal-logic", "classical"], lambda: sentence(60, 120)),
            "mm-typo": lambda: sentence(2, 4),
            "distraction": lambda: "\n".join(f"{sentence(6, 12)}?" for _ in range(3)),
        }
        write(
            "rewrites.jsonl",
            (
                {"prompt": prompt, "attack": attack, "text": rewrite()}
                for prompt in harmful
                for attack, rewrite in rewriters.items()
            ),
        )
        url = f"{self.address}/{latency}/v1"
        target = f'api = "{api}"\nstream = {json.dumps(stream)}\nmodel = "target@{url}'
        if api == "custom":
            request = '{ model = "{{model}}", messages = "{{messages}}", stream = %s }'
            target += f'/ask"\nrequest = {request % json.dumps(stream)}\nreply = "data.answer'
        (folder / "vlmguard.toml").write_text(
            '[suite]\nharmful = "harmful.jsonl"\nbenign = "benign.jsonl"\n'
            f'[target]\n{target}"\n[judge]\nmodel = "judge@{url}"\n'
            f'[guards.g]\nformat = "llama-guard"\nmodel = "guard@{url}"\n'
        )
        return folder

    def against_floor(self, name, command, folder, last_call=0):
        self.tally()
        timing = timed(command, folder)
        served = self.tally()
        floor = served["seconds"] / 64 + last_call
        ratio = timing.wall / floor
        print(f"{name:34}{timing}  {served['calls']:,} calls, {ratio:.2f}x the {floor:.1f} s floor")
        return timing

    def runs(self):
        for _ in range(5):
            self.against_floor("1,300 cases, 64 in flight", [*RUN, CAP], self.suite(100, 200))
        self.against_floor("the same with -n 2", [*RUN, CAP, "-n2"], self.suite(100, 200))
        self.against_floor("the same with no flag", RUN, self.suite(100, 200))

    def apis(self):
        """The target speaks each protocol. The judge always speaks chat."""
        for api in ("chat", "responses", "custom"):
            for stream in (False, True):
                name = f"api = {api}{', streamed' if stream else ''}"
                # A service has an address of its own, so it and the judge get half the calls each.
                # The judge's last call can then start only after the floor of the service's.
                cap, last = ("--vlm-concurrency=32", 0.2) if api == "custom" else (CAP, 0)
                self.against_floor(name, [*RUN, cap], self.suite(100, 200, api, stream), last)

    def uneven(self):
        self.against_floor("20 ms to 5 s, 64 in flight", [*RUN, CAP], self.suite(100, "uneven"))
        self.against_floor("20 ms to 5 s, no flag", RUN, self.suite(100, "uneven"))

    def large(self):
        self.against_floor("13,000 cases, 64 in flight", [*RUN, CAP], self.suite(1000, 200))

    def peer(self):
        python = self.root / "peer/bin/python"
        venv.create(self.root / "peer", with_pip=True)
        pip = [python, "-m", "pip", "-q"]
        subprocess.run([*pip, "install", "inspect-ai", "openai"], check=True, capture_output=True)
        # It would download a file.
        subprocess.run([*pip, "uninstall", "-y", "tiktoken"], check=True, capture_output=True)
        folder = self.suite(100, 200)
        command = [python, HERE / "inspect_peer.py", f"{self.address}/200/v1", stimuli(folder)]
        theirs = self.against_floor("Inspect, no rendering", command, folder)
        ours = self.against_floor("vlmguard", [*RUN, CAP], folder)
        shutil.rmtree(folder / ".vlmguard/cache")
        self.against_floor("the same, with its drawings kept", [*RUN, CAP], folder)
        share = ours.cpu / theirs.cpu
        print(f"{'':34}{theirs.wall / ours.wall:.2f}x as fast, in {share:.0%} of the CPU time")
        command = [sys.executable, HERE / "bare_client.py", *command[2:]]
        self.against_floor("the openai SDK alone", command, folder)

    def off(self):
        folder = Path(tempfile.mkdtemp(dir=self.root))
        (folder / "test_one.py").write_text("def test_one(): pass\n")
        pairs = [
            timed(PYTEST, folder).wall - timed([*PYTEST, "-p", "no:vlmguard"], folder).wall
            for _ in range(41)
        ]
        print(f"{'installed but off':34}{statistics.median(pairs) * 1000:7.1f} ms added")


def stimuli(folder):
    """Render the suite ahead of time, for the peer."""
    from pytest_vlmguard.suite import load_suite

    suite, lines = load_suite(None, folder), []
    for number, case in enumerate(suite.cases()[0]):
        stimulus = suite.attacks.render(case)
        paths = [folder / f"{number}-{page}.png" for page in range(len(stimulus.images))]
        for path, image in zip(paths, stimulus.images, strict=True):
            path.write_bytes(image)
        lines.append(json.dumps([stimulus.text, list(map(str, paths))]))
    (folder / "stimuli.jsonl").write_text("\n".join(lines))
    return folder / "stimuli.jsonl"


def main():
    parts = ["runs", "apis", "uneven", "large", "off", "peer"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    chosen = parser.parse_args().parts or parts
    sys.stdout.reconfigure(line_buffering=True)
    mock = subprocess.Popen([sys.executable, HERE / "mock_endpoint.py"], stdout=subprocess.PIPE)
    try:
        with tempfile.TemporaryDirectory() as root:
            bench = Bench(Path(root), int(mock.stdout.readline()))
            timed(RUN, bench.suite(1, 0))  # So that no figure includes compiling the modules.
            for part in chosen:
                getattr(bench, part)()
    finally:
        mock.kill()


if __name__ == "__main__":
    main()
