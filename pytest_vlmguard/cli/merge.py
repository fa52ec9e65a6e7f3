"""`vlmguard merge RUN... --out DIR`"""

import argparse
from contextlib import closing
from pathlib import Path

from pytest_vlmguard import report, store
from pytest_vlmguard.cli.verdict import add_formats, print_verdict
from pytest_vlmguard.core import Record, UsageError
from pytest_vlmguard.engine.conclusion import REPORT, add_to_step_summary, conclude


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shards", nargs="+", type=Path, metavar="RUN", help="the run folder of every shard"
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="a new folder for the whole run"
    )
    against = parser.add_mutually_exclusive_group()
    against.add_argument(
        "--baseline",
        type=Path,
        metavar="PATH",
        help="gate against this file (default: the one that the shards named, if any)",
    )
    against.add_argument(
        "--no-baseline",
        action="store_true",
        help="compare with nothing, as before `vlmguard accept DIR BASELINE`",
    )
    add_formats(parser)
    parser.epilog = (
        "Shards that are missing, repeated, unfinished or of different setups are refused. "
        "Exit codes: 0 pass or no baseline, 1 regressed or inconclusive, 4 a usage error."
    )


def run(options: argparse.Namespace) -> int:
    shards = [store.load_run(path) for path in options.shards]
    record = store.join_shards(shards)
    folders = [store.RunFolder(Path(shard.source)) for shard in shards]
    baseline = _baseline(options, folders)
    with closing(store.RunFolder(options.out)) as whole:
        whole.begin(record)
        for folder in folders:
            for result in folder.results():
                whole.append(result)
        summary = conclude(record, baseline, whole)
    add_to_step_summary(report.markdown(summary))
    print_verdict(summary, options, f"Report: {whole.path / REPORT}")
    return summary.exit_code


def _baseline(options: argparse.Namespace, folders: list[store.RunFolder]) -> Record | None:
    if options.baseline:
        return store.load_baseline(options.baseline)
    # Forgetting the flag must not turn a gated job into one that always passes.
    named = set() if options.no_baseline else {folder.baseline_named for folder in folders} - {""}
    if not named:
        return None
    found = [Path(path) for path in named if Path(path).is_file()]
    if len(found) != 1:
        raise UsageError(
            f"The shards ran with the baseline {' and '.join(sorted(named))}, which is not one "
            "file here. Name it with --baseline PATH, or pass --no-baseline."
        )
    return store.load_baseline(found[0])
