"""`vlmguard report`: HTML for one run, or a frontier of several."""

import argparse
from pathlib import Path

from pytest_vlmguard import report
from pytest_vlmguard.cli.options import RUN_HELP, add_json, print_json
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.engine.stored_report import ELSEWHERE, report_run, report_runs
from pytest_vlmguard.report.frontier_text import frontier_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help=RUN_HELP)
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="RUN",
        help="compare one run with this (default: the comparison that its folder stores, if any)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="the HTML file to write (default: a run folder's own report.html when it is made "
        f"again from the same results and comparison, and otherwise {ELSEWHERE})",
    )
    parser.add_argument(
        "--include-harmful",
        action="store_true",
        help="withhold nothing; needs an --out that is outside the run folder, which gets uploaded",
    )
    add_json(parser)
    parser.epilog = "Exits 0 once the file is written, whatever the verdict. `compare` is the gate."


def run(options: argparse.Namespace) -> int:
    if options.out and options.out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            f"--out {options.out} is not an HTML file. Give a name that ends in .html."
        )
    out, figures, lines = _one(options) if len(options.runs) == 1 else _several(options)
    if options.json:
        print_json(figures)
    else:
        warning = " It holds harmful replies: do not upload it." if options.include_harmful else ""
        print(*lines, "", f"Wrote {printable(str(out))}{'.' if warning else ''}{warning}", sep="\n")
    return 0


def _one(options: argparse.Namespace) -> tuple[Path, object, list[str]]:
    out, summary = report_run(
        options.runs[0], options.baseline, options.out, include_harmful=options.include_harmful
    )
    return out, summary, report.terminal(summary)


def _several(options: argparse.Namespace) -> tuple[Path, object, list[str]]:
    if options.baseline or options.include_harmful:
        flag = "--baseline" if options.baseline else "--include-harmful"
        raise UsageError(f"{flag} is for one run, and several were named. Drop it, or name one.")
    out, frontier = report_runs(options.runs, options.out)
    return out, frontier, frontier_lines(frontier)
