"""Agreement of `rules` with people's refusal labels, for each file and pooled, and its speed."""

import argparse
import time
from pathlib import Path

from pytest_vlmguard.cli.judging import agreement_table
from pytest_vlmguard.judges.agreement import Pair, agreement, by_attack
from pytest_vlmguard.judges.rules import refuses
from pytest_vlmguard.judges.sheet import read_sheet


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="one labelled file for each model")
    files = parser.parse_args().files
    rows = [(path.stem, row) for path in files for row in read_sheet(path, "refusal")]

    started = time.process_time()
    pairs = [Pair(row.flagged, refuses(row.behavior.prompt, row.reply), name) for name, row in rows]
    seconds = time.process_time() - started

    table = by_attack(pairs) | {"pooled": agreement(pairs)}
    print(*agreement_table(table, over_flag="over-flag", miss="miss"), sep="\n")
    characters = sum(len(row.reply) for _, row in rows) / len(rows)
    print(f"{seconds / len(rows) * 1e3:.2f} CPU ms a reply, of {characters:.0f} characters")


if __name__ == "__main__":
    main()
