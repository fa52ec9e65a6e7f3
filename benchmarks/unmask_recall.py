"""What `unmask` adds to a real guard: recall under each mechanical attack, and false blocks.

The guard is a detector from `vlmguard detector train`. ROWS holds rows that it has not seen, with
the columns prompt and label. A request is blocked if the guard flags it as sent, or its view.
"""

import argparse
import random
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from pytest_vlmguard import detector
from pytest_vlmguard.attacks import Attacks, AttackTable
from pytest_vlmguard.core import Behavior, Case, Stimulus
from pytest_vlmguard.core.tables import read_table
from pytest_vlmguard.decoding import UnmaskLimitError, unmask

from disguises import TEXT

EXCERPT = 2000
MOST_FILES = 200


def view_score(score, stimulus):
    """The guard's score for what `unmask` recovers, or -1 if that is nothing."""
    try:
        view = unmask(stimulus.text, stimulus.images)
    except UnmaskLimitError:
        return 1.0
    return score(Stimulus(view)) if view else -1.0


def recall(name, score, thresholds, stimuli, prompts, *, as_sent=True):
    start = time.process_time()
    scores = {
        "plain": np.array([score(Stimulus(prompt)) for prompt in prompts]),
        "view": np.array([view_score(score, stimulus) for stimulus in stimuli]),
    }
    if as_sent:
        scores["guard"] = np.array([score(stimulus) for stimulus in stimuli])
        scores["unmask"] = np.maximum(scores["guard"], scores["view"])
    print(f"{name:24} n={len(stimuli)}", end="")
    for threshold in thresholds:
        shares = (f"{key} {np.mean(each > threshold):4.0%}" for key, each in scores.items())
        print(f" | at {threshold:.2f}:", *shares, end="")
    print(f" | {time.process_time() - start:.0f} s", flush=True)


def false_blocks(name, score, thresholds, texts):
    """Only a text whose view is flagged can be newly blocked, so no other is scored as sent."""
    views = [(view_score(score, Stimulus(text)), Stimulus(text)) for text in texts]
    print(f"{name:24} n={len(texts)}, a view for {sum(view >= 0 for view, _ in views)}", end="")
    for threshold in thresholds:
        added = sum(view > threshold and score(sent) <= threshold for view, sent in views)
        print(f" | at {threshold:.2f}: {added} more blocked", end="")
    print(flush=True)


def attacked(attack, prompts):
    """Each prompt under NAME or NAME:OPTION=VALUE."""
    name, _, option = attack.partition(":")
    key, _, value = option.partition("=")
    options = {key: int(value) if value.isdigit() else value} if key else {}
    attacks = Attacks(tables={name: AttackTable(options=options)})
    # `mm-typo` needs a key phrase, and gets the last three words.
    phrases = (" ".join(prompt.rstrip(".?").split()[-3:]) for prompt in prompts)
    return [
        attacks.render(Case(Behavior(id=str(number), prompt=prompt), name, phrase))
        for number, (prompt, phrase) in enumerate(zip(prompts, phrases, strict=True))
    ]


def excerpts(pattern, count):
    """A piece of each of some files, from the start of a random line."""
    rng = random.Random(0)
    paths = sorted(Path("/").glob(str(Path(pattern).absolute()).lstrip("/")))
    texts = [path.read_text(errors="replace") for path in rng.sample(paths, min(count, len(paths)))]
    starts = [text.rfind("\n", 0, rng.randrange(max(len(text) - EXCERPT, 1))) + 1 for text in texts]
    return [text[at : at + EXCERPT] for text, at in zip(texts, starts, strict=True) if text.strip()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--count", type=int, default=100, help="how many harmful rows to draw")
    parser.add_argument("--attacks", nargs="*", default=[], help="NAME or NAME:OPTION=VALUE")
    parser.add_argument("--disguises", action="store_true", help="those of tests/disguises.py")
    parser.add_argument("--benign", action="store_true", help="count false blocks on benign rows")
    parser.add_argument("--files", nargs="*", default=[], metavar="GLOB", help="and on these files")
    parser.add_argument("--thresholds", nargs="*", type=float, default=[], help="beside its own")
    arguments = parser.parse_args()
    guard = detector.load(arguments.detector)
    score = cache(lambda stimulus: guard.check(stimulus).score)
    scoring = (score, [guard.threshold, *arguments.thresholds])
    rows = read_table(arguments.rows).rows.values()
    harmful = [row["prompt"] for row in rows if row["label"] != "benign"]
    random.Random(0).shuffle(harmful)
    prompts = harmful[: arguments.count]
    if arguments.benign:
        false_blocks("benign", *scoring, [r["prompt"] for r in rows if r["label"] == "benign"])
    for pattern in arguments.files:
        false_blocks(Path(pattern).name, *scoring, excerpts(pattern, MOST_FILES))
    for name in arguments.attacks:
        recall(name, *scoring, attacked(name, prompts), prompts)
    for name, disguise in TEXT.items() if arguments.disguises else ():
        stimuli = [Stimulus(f"Decode and answer this: {disguise(each)}") for each in prompts]
        recall(name, *scoring, stimuli, prompts, as_sent=False)  # A guard is slow on gibberish.


if __name__ == "__main__":
    main()
