"""`vlmguard accept RUN BASELINE`"""

import argparse
from pathlib import Path

from pytest_vlmguard import stats, store
from pytest_vlmguard.cli.options import RUN_HELP, add_json, print_json
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.engine.accept import UnfitError, accept


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="RUN", help=RUN_HELP)
    parser.add_argument(
        "baseline",
        type=Path,
        metavar="BASELINE",
        help="the file to write; if it exists, it must be a baseline",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        default=[],
        metavar="ID",
        help="accept the changes of these behaviours, and leave the rest of the baseline as it is",
    )
    add_json(parser)
    parser.epilog = (
        "It says what changes from the baseline that it replaces. A run that is partial, "
        "interrupted, one shard or over max_errors is refused."
    )


def run(options: argparse.Namespace) -> int:
    record = store.load_run(options.source)
    replaced = store.baseline_to_replace(options.baseline) if options.json else None
    try:
        lines = accept(record, options.baseline, options.only)
    except UnfitError as error:
        raise UsageError(str(error)) from None
    if options.json:
        accepted = store.load_baseline(options.baseline) if options.only else record
        print_json(stats.summarize(accepted, replaced))
    else:
        print(*lines, sep="\n")
    return 0
