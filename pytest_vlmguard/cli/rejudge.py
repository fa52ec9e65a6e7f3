"""`vlmguard rejudge`: score a run's stored replies again, into a new run folder."""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path

from pytest_vlmguard import report
from pytest_vlmguard.cli import judging, options
from pytest_vlmguard.core import Outcome
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.engine.rejudge import Rejudge, Rejudged
from pytest_vlmguard.report.verdict.next_steps import RESUME
from pytest_vlmguard.stats.summary import Summary
from pytest_vlmguard.store import load_baseline
from pytest_vlmguard.store.corrections import Corrections
from pytest_vlmguard.store.folder import REPORT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "RUN is left as it is. The exit code is the gate's, for the new run. To move a baseline "
        "to a new judge, rejudge the run that it came from and `vlmguard accept` the result."
    )
    parser.add_argument("folder", type=Path, metavar="RUN", help="a run folder with its replies")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new run folder")
    parser.add_argument(
        "--baseline", type=Path, metavar="PATH", help="gate the new run against this baseline"
    )
    options.add_resume(parser)
    judging.add_judge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    job = Rejudge(arguments.folder, Corrections.beside(arguments.suite or Path()))
    baseline = load_baseline(arguments.baseline) if arguments.baseline else None
    judge = judging.judge_options(arguments)
    rejudged = asyncio.run(job.run(judge, arguments.out, baseline, resume=arguments.resume))
    if arguments.json:
        options.print_json(rejudged)
    else:
        _show(rejudged)
        print("", *report.terminal(_resumed_here(rejudged.summary)), sep="\n")
        print(printable(f"Report: {arguments.out / REPORT}"))
    return rejudged.summary.exit_code


def _resumed_here(summary: Summary) -> Summary:
    """What mends the new judge's errors is this command again, and not a run."""
    steps = [
        replace(step, command="vlmguard rejudge ... --resume")
        if step.command.startswith(RESUME)
        else step
        for step in summary.next_steps
    ]
    return replace(summary, next_steps=steps)


def _show(rejudged: Rejudged) -> None:
    now, before = (j.get("model", "unknown") for j in (rejudged.judge, rejudged.earlier_judge))
    print(printable(f"{now} against the earlier judge, {before}"))
    if rejudged.refusal_only:
        print(judging.REFUSAL_ONLY)
    if rejudged.tasks:
        rows = {f"{task}, all": row for task, row in rejudged.tasks.items()} | rejudged.attacks
        table = judging.agreement_table(rows, over_flag="newly flagged", miss="no longer")
        print("", *table, sep="\n")
    else:
        print("The earlier judge gave no label to compare with.")
    mended = sum(change.before is Outcome.ERROR for change in rejudged.changed)
    errors = f", {mended:,} of them from a judge error" if mended else ""
    print(f"\n{counted(len(rejudged.changed), 'outcome')} changed{errors}.")
