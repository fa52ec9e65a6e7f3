"""`vlmguard history`"""

import argparse

from pytest_vlmguard.cli.options import add_json, positive, print_json
from pytest_vlmguard.cli.review import add_paths
from pytest_vlmguard.report.tables import text_table
from pytest_vlmguard.report.wording import NOTHING, clipped, percent
from pytest_vlmguard.review import baseline_of, suite_file
from pytest_vlmguard.review.history import MOST_VERSIONS, Version, history

_BAR = 20
_UNLIKE = {"judge": "another judge", "cases": "other cases", "unreadable": "unreadable"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--limit",
        type=positive,
        default=MOST_VERSIONS,
        metavar="N",
        help="how many of the latest versions to show (default: %(default)s)",
    )
    add_json(parser)
    parser.epilog = "It reads git, and calls no model. A shallow clone holds few versions."


def run(options: argparse.Namespace) -> int:
    path = options.baseline or baseline_of(suite_file(options.suite))
    versions = history(path, options.limit)
    if options.json:
        print_json({"baseline": str(path), "versions": versions})
        return 0
    header = ["date", "commit", "change", "attack success", "over-refusal", "cases", "samples"]
    print(*text_table([header, *map(_row, versions)], names=4), sep="\n")
    if any(version.unlike for version in versions):
        print("\nRates from either side of a change in brackets do not measure the same thing.")
    return 0


def _row(version: Version) -> list[str]:
    unlike = ", ".join(_UNLIKE[what] for what in version.unlike)
    bar = "#" * round((version.asr.rate or 0) * _BAR)
    return [
        version.date or NOTHING,
        version.commit[:10] or NOTHING,
        clipped(version.subject, 32) + (f" [{unlike}]" if unlike else ""),
        f"{percent(version.asr.rate):>6} {bar}",
        percent(version.over_refusal.rate),
        f"{version.cases:,}",
        str(version.samples),
    ]
