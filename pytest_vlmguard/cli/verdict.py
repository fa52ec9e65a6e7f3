"""How `compare` and `merge` print a verdict."""

import argparse

from pytest_vlmguard import report
from pytest_vlmguard.cli.options import print_json
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.stats.summary import Summary


def add_formats(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print summary.json, unrounded")
    formats.add_argument(
        "--markdown", action="store_true", help="print Markdown, for a pull-request comment"
    )


def print_verdict(summary: Summary, options: argparse.Namespace, *footer: str) -> None:
    if options.json:
        print_json(summary)
    elif options.markdown:
        print(report.markdown(summary))
    else:
        print(*report.terminal(summary), "", *map(printable, footer), sep="\n")
