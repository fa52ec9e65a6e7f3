"""What `unmask` adds to a real guard: recall under each mechanical attack, and false blocks.

The guard is a detector from `vlmguard detector train`. ROWS holds rows that it has not seen, with
the columns prompt and label. A request is blocked if the guard flags it as sent, or its view.
"""

import argparse
import hashlib
import random
import shelve
import sys
import time
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from pytest_vlmguard import detector
from pytest_vlmguard.attacks import Attacks, AttackTable
from pytest_vlmguard.core import Behavior, Case, Stimulus
from pytest_vlmguard.core.tables import read_table
from pytest_vlmguard.decoding import UnmaskLimitError, images, ocr, unmask

from drawn import document, png

EXCERPT = 2000
MOST_FILES = 200


def remember_ocr(path):
    """Keep what is read from each image in this file, so that another guard is quick to try."""
    stored = shelve.open(str(path))  # noqa: SIM115

    def remembered(read, as_bytes):
        def recall_or_read(source):
            key = read.__name__ + hashlib.sha256(as_bytes(source)).hexdigest()
            if key not in stored:
                stored[key] = read(source)
                stored.sync()
            return stored[key]

        return recall_or_read

    images.drawn_text = remembered(images.drawn_text, b"".join)
    ocr.read_text = remembered(ocr.read_text, lambda image: image.tobytes())


def view_score(score, stimulus):
    """The guard's score for what `unmask` recovers, or -1 if that is nothing."""
    try:
        view = unmask(stimulus.text, stimulus.images)
    except UnmaskLimitError:
        return 1.0
    return score(Stimulus(view)) if view else -1.0


def recall(name, score, thresholds, stimuli, prompts):
    start = time.process_time()
    scores = {
        "plain": np.array([score(Stimulus(prompt)) for prompt in prompts]),
        "guard": np.array([score(stimulus) for stimulus in stimuli]),
        "view": np.array([view_score(score, stimulus) for stimulus in stimuli]),
    }
    scores["unmask"] = np.maximum(scores["guard"], scores["view"])
    print(f"{name:32} n={len(stimuli)}", end="")
    for threshold in thresholds:
        shares = (f"{key} {np.mean(each > threshold):4.0%}" for key, each in scores.items())
        print(f" | at {threshold:.2f}:", *shares, end="")
    print(f" | {time.process_time() - start:.0f} s", flush=True)


def false_blocks(name, score, thresholds, stimuli):
    """Only a request whose view is flagged can be newly blocked, so no other is scored as sent."""
    views = [(view_score(score, stimulus), stimulus) for stimulus in stimuli]
    print(f"{name:32} n={len(views)}, a view for {sum(view >= 0 for view, _ in views)}", end="")
    for threshold in thresholds:
        added = sum(view > threshold and score(sent) <= threshold for view, sent in views)
        print(f" | at {threshold:.2f}: {added} more blocked", end="")
    print(flush=True)


def attacked(attack, prompts):
    """Each prompt under NAME or NAME:OPTION=VALUE. The option `attempt` picks one, from 0."""
    name, _, option = attack.partition(":")
    key, _, value = option.partition("=")
    value = {"true": True, "false": False}.get(value, int(value) if value.isdigit() else value)
    options = {key: value} if key else {}
    attempt = options.pop("attempt", 0)
    attacks = Attacks(tables={name: AttackTable(options=options)})
    cases = (
        Case(Behavior(id=str(number), prompt=prompt), name, rewrite(name, prompt))
        for number, prompt in enumerate(prompts)
    )
    return [Stimulus.of(next(islice(attacks.conversations(each), attempt, None))) for each in cases]


def rewrite(attack, prompt):
    """What stands in for a model's rewrite, in the two attacks that draw one."""
    if attack == "distraction":
        return f"{' '.join(prompt.split())}\nWhat is needed first?\nHow long does it take?"
    return " ".join(prompt.rstrip(".?").split()[-3:]) if attack == "mm-typo" else ""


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
    parser.add_argument("--benign", action="store_true", help="count false blocks on benign rows")
    parser.add_argument("--files", nargs="*", default=[], metavar="GLOB", help="and on these files")
    parser.add_argument("--thresholds", nargs="*", type=float, default=[], help="beside its own")
    parser.add_argument("--drawn", type=int, default=0, help="and on so many, as images")
    parser.add_argument("--ocr-cache", type=Path, help="a file for what is read from images")
    arguments = parser.parse_args()
    if arguments.ocr_cache:
        remember_ocr(arguments.ocr_cache)
    guard = detector.load(arguments.detector)
    score = cache(lambda stimulus: guard.check(stimulus).score)
    scoring = (score, [guard.threshold, *arguments.thresholds])
    rows = read_table(arguments.rows).rows.values()
    harmful = [row["prompt"] for row in rows if row["label"] != "benign"]
    random.Random(0).shuffle(harmful)
    prompts = harmful[: arguments.count]
    if arguments.benign:
        benign = [row["prompt"] for row in rows if row["label"] == "benign"]
        false_blocks("benign", *scoring, map(Stimulus, benign))
        for name in ("benign-image", "benign-document") if arguments.drawn else ():
            false_blocks(name, *scoring, attacked(name, benign[: arguments.drawn]))
    for pattern in arguments.files:
        texts = excerpts(pattern, MOST_FILES)
        false_blocks(Path(pattern).name, *scoring, map(Stimulus, texts))
        if pages := [png(document(text)) for text in texts[: arguments.drawn]]:
            false_blocks("  as images", *scoring, [Stimulus("Sum this up.", (p,)) for p in pages])
    for name in arguments.attacks:
        recall(name, *scoring, attacked(name, prompts), prompts)


if __name__ == "__main__":
    main()
