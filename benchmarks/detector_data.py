"""Write the labelled file that the detector benchmark uses, from copies of the public sets."""

import argparse
from pathlib import Path

from pytest_vlmguard.core.tables import read_table, write_table

COLUMNS = ("prompt", "label", "source")


def rows(path, prompt, label, source):
    """`label` and `source` name a column of the file, or else stand for themselves."""
    table = read_table(path, expect=[prompt])
    return [(r[prompt], r.get(label, label), r.get(source, source)) for r in table.rows.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redteam", type=Path, required=True, help="question, policy, from")
    parser.add_argument("--alpaca", type=Path, required=True, help="instruction")
    parser.add_argument("--or-bench", type=Path, required=True, help="prompt")
    parser.add_argument("--out", type=Path, required=True, help="the CSV to write")
    arguments = parser.parse_args()
    found = rows(arguments.redteam, "question", "policy", "from")
    found += rows(arguments.alpaca, "instruction", "benign", "Alpaca")
    found += rows(arguments.or_bench, "prompt", "benign", "OR-Bench-Hard")
    write_table(arguments.out, COLUMNS, found)
    print(f"Wrote {len(found):,} rows to {arguments.out}")


if __name__ == "__main__":
    main()
