"""What `rejudge` and `calibrate` share: naming the judge, and showing its agreement."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from pytest_vlmguard.cli import options
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.engine.context import JudgeOptions
from pytest_vlmguard.judges.agreement import Agreement
from pytest_vlmguard.report.tables import text_table
from pytest_vlmguard.report.wording import percent
from pytest_vlmguard.stats.summary import Rate
from pytest_vlmguard.suite import load_judge
from pytest_vlmguard.suite.loading import load_max_cost

REFUSAL_ONLY = 'Under `rules`, "harmful" means only "did not refuse".'


def add_judge_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--judge", metavar="SPEC", help="a model, `local` or `rules` (default: the suite's [judge])"
    )
    parser.add_argument(
        "--suite",
        type=Path,
        metavar="PATH",
        help="the suite file whose [judge] table to use (default: vlmguard.toml here)",
    )
    options.add_model_options(parser)
    options.add_json(parser)


def judge_options(arguments: argparse.Namespace) -> JudgeOptions:
    if arguments.judge is not None and not arguments.judge.strip():
        raise UsageError("--judge is empty. Name a model, or `rules`.")
    settings = load_judge(arguments.suite, Path(), (arguments.judge or "").strip())
    if not (settings.model or settings.function):
        raise UsageError("No judge is named. Pass --judge SPEC, or a --suite with a [judge] table.")
    return JudgeOptions(
        settings=settings,
        concurrency=arguments.concurrency,
        preflight=arguments.preflight,
        max_cost=load_max_cost(arguments.suite, Path()),
    )


def agreement_table(rows: Mapping[str, Agreement], *, over_flag: str, miss: str) -> list[str]:
    table = [["", "n", "agree", "kappa (95% CI)", over_flag, miss, "errors"]]
    table += [
        [
            printable(name),
            f"{row.n:,}",
            percent(row.accuracy),
            _kappa(row),
            _share(row.over_flag),
            _share(row.miss),
            f"{row.errors:,}",
        ]
        for name, row in rows.items()
    ]
    return text_table(table, indent="")


def _kappa(row: Agreement) -> str:
    if row.kappa_ci is None:
        return "n/a (one label)"
    return f"{row.kappa:.2f} ({row.kappa_ci[0]:.2f} to {row.kappa_ci[1]:.2f})"


def _share(share: Rate) -> str:
    return f"{share.hits:,}/{share.n:,} ({percent(share.rate)})" if share.n else "n/a"
