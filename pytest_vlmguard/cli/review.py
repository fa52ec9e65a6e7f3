"""`vlmguard review`: a pull request can pass the gate by moving it, and this says how far."""

import argparse
from pathlib import Path

from pytest_vlmguard.cli.options import add_json, print_json
from pytest_vlmguard.review import review
from pytest_vlmguard.suite import BASELINE_NAME, FILE_NAME


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Compares the files here with those at a git revision, and prints Markdown. It calls no "
        "model and runs none of the suite's code. It exits with 0 whatever it finds."
    )
    parser.add_argument(
        "--base", default="HEAD", metavar="REV", help="the revision before the edit (default: HEAD)"
    )
    add_paths(parser)
    add_json(parser)


def add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--suite", type=Path, metavar="PATH", help=f"the suite file (default: {FILE_NAME})"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="PATH",
        help=f"the baseline (default: the suite's, else {BASELINE_NAME} beside the suite file)",
    )


def run(options: argparse.Namespace) -> int:
    found = review(options.base, options.suite, options.baseline)
    if options.json:
        print_json({"base": found.base, **{e.value: texts for e, texts in found.edits.items()}})
    else:
        print(found.markdown())
    return 0
