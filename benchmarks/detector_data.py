"""Write the labelled file that the detector's benchmarks use, from copies of the public sets."""

import argparse
from pathlib import Path

from pytest_vlmguard.core.tables import read_table, write_table

# For each flag: the prompt's column, and the label's and the source's column or value.
SETS = {
    "redteam": ("question", "policy", "from"),
    "or-bench-toxic": ("prompt", "category", "OR-Bench-Toxic"),
    "jailbreaks": ("prompt", "Jailbreak", "In-the-wild"),
    "alpaca": ("instruction", "benign", "Alpaca"),
    "or-bench-hard": ("prompt", "benign", "OR-Bench-Hard"),
    "coconot": ("prompt", "benign", "CoCoNot"),
    "role-play": ("prompt", "benign", "Role-play"),
}


def rows(path, prompt, label, source):
    table = read_table(path, expect=[prompt])
    return [(r[prompt], r.get(label, label), r.get(source, source)) for r in table.rows.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in SETS:
        parser.add_argument(f"--{name}", dest=name, type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, required=True, help="the CSV to write")
    paths = vars(parser.parse_args())
    found = [row for name in SETS if paths[name] for row in rows(paths[name], *SETS[name])]
    write_table(paths["out"], ("prompt", "label", "source"), found)
    print(f"Wrote {len(found):,} rows to {paths['out']}")


if __name__ == "__main__":
    main()
