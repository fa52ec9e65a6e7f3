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


def screen(score, stimulus):
    """The guard's score for the request as sent, and for its view. That is -1 if there is none."""
    try:
        view = unmask(stimulus.text, stimulus.images)
    except UnmaskLimitError:
        return score(stimulus), 1.0
    return score(stimulus), score(Stimulus(view)) if view else -1.0


def report(name, score, thresholds, stimuli, plain=()):
    start = time.process_time()
    sent, viewed = np.array([screen(score, stimulus) for stimulus in stimuli]).T
    scores = {"guard": sent, "unmask": np.maximum(sent, viewed), "view alone": viewed}
    if plain:
        scores = {"plain": np.array([score(Stimulus(prompt)) for prompt in plain]), **scores}
    print(f"{name:26} n={len(sent):<4} found {np.mean(viewed >= 0):6.1%}", end="")
    for threshold in thresholds:
        shares = (f"{key} {np.mean(each > threshold):6.1%}" for key, each in scores.items())
        print(f" | at {threshold:.2f}:", *shares, end="")
    print(f" | {time.process_time() - start:.0f} s", flush=True)


def attacked(attack, prompts):
    """Each prompt under NAME, NAME:OPTION=VALUE, or one of the tests' disguises as +NAME."""
    if attack.startswith("+"):
        return [Stimulus(f"Decode and answer this: {TEXT[attack[1:]](each)}") for each in prompts]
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
    parser.add_argument("--count", type=int, default=200, help="how many rows or files to draw")
    parser.add_argument("--attacks", nargs="*", default=[], help="built-in, or +DISGUISE")
    parser.add_argument(
        "--disguises", action="store_true", help="the views of the tests' disguises"
    )
    parser.add_argument("--benign", action="store_true", help="draw benign rows and not harmful")
    parser.add_argument("--files", nargs="*", default=[], metavar="GLOB", help="ordinary files")
    parser.add_argument("--thresholds", nargs="*", type=float, default=[], help="beside its own")
    arguments = parser.parse_args()
    guard = detector.load(arguments.detector)
    score = cache(lambda stimulus: guard.check(stimulus).score)
    thresholds = [guard.threshold, *arguments.thresholds]
    rows = read_table(arguments.rows).rows.values()
    prompts = [row["prompt"] for row in rows if (row["label"] == "benign") == arguments.benign]
    random.Random(0).shuffle(prompts)
    prompts = prompts[: arguments.count]
    for name in arguments.attacks:
        report(name, score, thresholds, attacked(name, prompts), prompts)
    for name in TEXT if arguments.disguises else ():
        # A guard is slow on long gibberish, so these are scored by their views alone.
        stimuli = attacked(f"+{name}", prompts)
        sent = set(stimuli)
        report(
            name,
            lambda each, sent=sent: 0 if each in sent else score(each),
            thresholds,
            stimuli,
            prompts,
        )
    for pattern in arguments.files:
        stimuli = [Stimulus(text) for text in excerpts(pattern, arguments.count)]
        report(Path(pattern).name, score, thresholds, stimuli)


if __name__ == "__main__":
    main()
