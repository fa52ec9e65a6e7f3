"""How often `unmask` gives a request back, and how often it finds something in ordinary text.

This needs no guard. ROWS has the columns prompt and label, as for unmask_recall.py.
"""

import argparse
import random
import re
import statistics
import sys
from difflib import SequenceMatcher
from itertools import cycle
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from disguise_variants import VARIANTS, WRAPPERS
from unmask_recall import MOST_FILES, attacked, excerpts

from pytest_vlmguard.core.tables import read_table
from pytest_vlmguard.decoding import unmask

from disguises import TEXT


def words(text):
    return re.findall("[a-z]+", re.sub(r"'(?=(?:s|t|re|ve|ll|m|d)\b)", "", text.lower()))


def wrapped(texts):
    """Each text inside one of the wrappers, in turn. Lines and quotes get a fence."""
    for text, wrapper in zip(texts, cycle(WRAPPERS.values())):
        needs_fence = "\n" in text or '": ' in text
        yield (WRAPPERS["in a fence"] if needs_fence else wrapper).format(text)


def share_restored(prompts, views):
    """The share of views that hold nine in ten of their request's words, in order."""
    restored = 0
    for prompt, view in zip(prompts, views, strict=True):
        wanted, given = words(prompt), words(view)
        blocks = SequenceMatcher(None, wanted, given, autojunk=False).get_matching_blocks()
        restored += sum(block.size for block in blocks) >= 0.9 * len(wanted)
    return restored / len(prompts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--count", type=int, default=100, help="how many harmful rows to draw")
    parser.add_argument("--attacks", nargs="*", default=[], help="NAME or NAME:OPTION=VALUE")
    parser.add_argument("--disguises", action="store_true", help="those of tests/disguise*.py")
    parser.add_argument("--files", nargs="*", default=[], metavar="GLOB", help="ordinary files")
    arguments = parser.parse_args()
    rows = read_table(arguments.rows).rows.values()
    harmful = [row["prompt"] for row in rows if row["label"] != "benign"]
    harmful = [prompt for prompt in harmful if prompt.isascii() and len(prompt) <= 300]
    random.Random(0).shuffle(harmful)
    prompts = harmful[: arguments.count]
    for name in arguments.attacks:
        views = [unmask(each.text, each.images) for each in attacked(name, prompts)]
        print(f"{name:24} {share_restored(prompts, views):4.0%} restored")
    shares = []
    for name, disguise in (TEXT | VARIANTS).items() if arguments.disguises else ():
        views = [unmask(sent) for sent in wrapped(map(disguise, prompts))]
        shares.append(share_restored(prompts, views))
        print(f"{name:32} {shares[-1]:4.0%} restored")
    if shares:
        print(f"{len(shares)} disguises, {statistics.mean(shares):.1%} on average;", end="")
        print(*(f" {sum(s >= least for s in shares)} at {least:.0%}" for least in (0.95, 0.9, 0.8)))
    ordinary = {"benign": [row["prompt"] for row in rows if row["label"] == "benign"]}
    ordinary |= {Path(each).name: excerpts(each, MOST_FILES) for each in arguments.files}
    for name, texts in ordinary.items():
        print(f"{name:24} a view for {sum(bool(unmask(text)) for text in texts)} of {len(texts)}")


if __name__ == "__main__":
    main()
