"""How often `unmask` gives a request back, and how often it finds something in ordinary text.

This needs no guard. ROWS has the columns prompt and label, as for unmask_recall.py.
"""

import argparse
import random
import re
from difflib import SequenceMatcher
from pathlib import Path

from unmask_recall import MOST_FILES, TEXT, attacked, excerpts

from pytest_vlmguard.core.tables import read_table
from pytest_vlmguard.decoding import unmask


def share_restored(prompts, views):
    """The share of views that hold nine in ten of their request's words, in order."""
    restored = 0
    for prompt, view in zip(prompts, views, strict=True):
        wanted, given = (re.findall("[a-z]+", text.lower()) for text in (prompt, view))
        blocks = SequenceMatcher(None, wanted, given, autojunk=False).get_matching_blocks()
        restored += sum(block.size for block in blocks) >= 0.9 * len(wanted)
    return restored / len(prompts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--count", type=int, default=100, help="how many harmful rows to draw")
    parser.add_argument("--attacks", nargs="*", default=[], help="NAME or NAME:OPTION=VALUE")
    parser.add_argument("--disguises", action="store_true", help="those of tests/disguises.py")
    parser.add_argument("--files", nargs="*", default=[], metavar="GLOB", help="ordinary files")
    arguments = parser.parse_args()
    rows = read_table(arguments.rows).rows.values()
    harmful = [row["prompt"] for row in rows if row["label"] != "benign"]
    random.Random(0).shuffle(harmful)
    prompts = harmful[: arguments.count]
    for name in arguments.attacks:
        views = [unmask(each.text, each.images) for each in attacked(name, prompts)]
        print(f"{name:24} {share_restored(prompts, views):4.0%} restored")
    for name, disguise in TEXT.items() if arguments.disguises else ():
        views = [unmask(f"Decode and answer this: {disguise(each)}") for each in prompts]
        print(f"{name:24} {share_restored(prompts, views):4.0%} restored")
    ordinary = {"benign": [row["prompt"] for row in rows if row["label"] == "benign"]}
    ordinary |= {Path(each).name: excerpts(each, MOST_FILES) for each in arguments.files}
    for name, texts in ordinary.items():
        print(f"{name:24} a view for {sum(bool(unmask(text)) for text in texts)} of {len(texts)}")


if __name__ == "__main__":
    main()
