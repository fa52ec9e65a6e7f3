"""Time `vlmguard detector train` with default flags on FILE, and then single verdicts."""

import argparse
import json
import random
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median, quantiles

from pytest_vlmguard import detector
from pytest_vlmguard.attacks import Attacks
from pytest_vlmguard.core import Behavior, Case, Stimulus
from pytest_vlmguard.detector.examples import read_examples


def time_training(file, out):
    command = [sys.executable, "-m", "pytest_vlmguard", "detector", "train", file, "--out", out]
    began = time.perf_counter()
    subprocess.run(command, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"\ntraining: {time.perf_counter() - began:.0f} s, {used.ru_utime + used.ru_stime:.0f} "
        f"CPU s, {used.ru_maxrss / 1e6:.1f} GB"
    )


def time_verdicts(name, check, stimuli):
    check(stimuli[0])
    times, cpu_began = [], time.process_time()
    for stimulus in stimuli:
        began = time.perf_counter()
        check(stimulus)
        times.append((time.perf_counter() - began) * 1000)
    cpu = (time.process_time() - cpu_began) * 1000 / len(stimuli)
    slow = quantiles(times, n=20, method="inclusive")[-1]
    print(f"{name}: median {median(times):.0f} ms, 95th percentile {slow:.0f}, mean CPU {cpu:.0f}")


def joined(prompts):
    """Ten texts of 2,000 characters."""
    return [Stimulus(" ".join(random.Random(n).sample(prompts, 60))[:2000]) for n in range(10)]


def pieces_of(text):
    """Ten pieces of 2,000 characters."""
    return [Stimulus(text[start : start + 2000]) for start in range(0, 20_000, 2000)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument(
        "out", type=Path, metavar="DIR", help="if it holds a detector, skip training"
    )
    arguments = parser.parse_args()
    if not (arguments.out / "detector.json").exists():
        time_training(arguments.file, arguments.out)
    check = detector.load(arguments.out).check
    everything = read_examples(arguments.file)
    random.Random(0).shuffle(everything)
    examples = [each for each in everything if len(each.prompt) <= 280]
    prompts = [each.prompt for each in examples[:100]]
    time_verdicts("a short prompt", check, [Stimulus(prompt) for prompt in prompts])
    for name, harmful in (("benign", False), ("harmful", True)):
        texts = joined([each.prompt for each in examples if each.harmful == harmful])
        time_verdicts(f"2,000 {name} characters", check, texts)
    jailbreaks = [each.prompt for each in everything if each.harmful and len(each.prompt) >= 2000]
    time_verdicts(
        "2,000 of a jailbreak", check, [Stimulus(each[:2000]) for each in jailbreaks[:10]]
    )
    records = [{"id": n, "title": prompt, "is_open": True} for n, prompt in enumerate(prompts * 2)]
    time_verdicts("2,000 of JSON", check, pieces_of(json.dumps(records, indent=2)))
    time_verdicts("2,000 of code", check, pieces_of(Path(random.__file__).read_text("utf-8")))
    cases = [Case(Behavior(id="a", prompt=prompt), "benign-image") for prompt in prompts[:10]]
    time_verdicts("a drawn prompt", check, [Attacks().render(case) for case in cases])


if __name__ == "__main__":
    main()
