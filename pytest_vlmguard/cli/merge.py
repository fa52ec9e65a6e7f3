"""`vlmguard merge RUN... --out DIR`"""

import argparse
from pathlib import Path

from pytest_vlmguard import report, store
from pytest_vlmguard.cli.verdict import add_formats, print_verdict
from pytest_vlmguard.core import Record
from pytest_vlmguard.engine.conclusion import add_to_step_summary
from pytest_vlmguard.engine.merge import baseline_named, merge
from pytest_vlmguard.engine.shards import join_shards
from pytest_vlmguard.store.folder import REPORT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shards", nargs="+", type=Path, metavar="RUN", help="the run folder of every shard"
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="a new folder for the whole run"
    )
    add_baseline(parser)
    add_formats(parser)
    parser.epilog = (
        "Shards that are missing, repeated, unfinished or of different setups are refused. "
        "Exit codes: 0 pass or no baseline, 1 regressed or inconclusive, 4 a usage error."
    )


def add_baseline(parser: argparse.ArgumentParser) -> None:
    against = parser.add_mutually_exclusive_group()
    against.add_argument(
        "--baseline",
        type=Path,
        metavar="PATH",
        help="gate against this file (default: the one that the run named, if any)",
    )
    against.add_argument(
        "--no-baseline",
        action="store_true",
        help="compare with nothing, as before `vlmguard accept DIR BASELINE`",
    )


def chosen_baseline(options: argparse.Namespace, folders: list[store.RunFolder]) -> Record | None:
    if options.baseline:
        return store.load_baseline(options.baseline)
    return None if options.no_baseline else baseline_named(folders)


def run(options: argparse.Namespace) -> int:
    shards = [store.load_run(path) for path in options.shards]
    record = join_shards(shards)
    baseline = chosen_baseline(options, [store.RunFolder(Path(shard.source)) for shard in shards])
    summary = merge(record, shards, options.out, baseline)
    add_to_step_summary(report.markdown(summary))
    print_verdict(summary, options, f"Report: {options.out / REPORT}")
    return summary.exit_code
