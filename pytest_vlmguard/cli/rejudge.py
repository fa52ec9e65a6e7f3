"""`vlmguard rejudge`: score a run's stored replies again, into a new run folder."""

import argparse
import asyncio
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_vlmguard import report
from pytest_vlmguard.cli import judging, options
from pytest_vlmguard.core import (
    Behavior,
    Cell,
    FatalError,
    Outcome,
    Record,
    Result,
    Setup,
    UsageError,
)
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.core.usage import add, metered
from pytest_vlmguard.engine.conclusion import REPORT, conclude
from pytest_vlmguard.engine.examine import judged
from pytest_vlmguard.judges import Judge
from pytest_vlmguard.judges.agreement import Pair, agreement, by_attack
from pytest_vlmguard.judges.sheet import was_judged
from pytest_vlmguard.store import RunFolder, load_baseline, load_run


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
    judging.add_judge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    earlier, source = load_run(arguments.folder), RunFolder(arguments.folder)
    if not source.has_results:
        raise UsageError(
            f"{arguments.folder} holds no replies to judge; only a run folder's results.jsonl has "
            "them. Name that folder. If it is gone, record the baseline again with the new "
            "judge: pytest --vlm-judge=SPEC --vlm-baseline=PATH --vlm-save-baseline"
        )
    baseline = load_baseline(arguments.baseline) if arguments.baseline else None
    with closing(RunFolder(arguments.out)) as folder:
        job = _Rejudging(earlier, source, folder)
        asyncio.run(job.execute(arguments))
        summary = conclude(job.record, baseline, folder)
    figures = job.figures()
    if arguments.json:
        options.print_json({"out": str(folder.path), **figures, "summary": summary})
    else:
        _show(figures)
        print("", *report.terminal(summary), sep="\n")
        print(printable(f"Report: {folder.path / REPORT}"))
    return summary.exit_code


class _Rejudging:
    """Streams the replies from one folder to the other. The new run costs only its judge."""

    def __init__(self, earlier: Record, source: RunFolder, folder: RunFolder) -> None:
        self._earlier = earlier
        self._source = source
        self._folder = folder
        self.record = Record(
            cases=earlier.cases,
            planned=set(earlier.planned),
            left_out=earlier.left_out,
            gate=earlier.gate,
            scope=earlier.scope,
            stopped=earlier.stopped if earlier.planned - earlier.grid.keys() else "",
        )
        self._judged: set[Cell] = set()
        self._kinds: dict[bool, Behavior] = {}
        """A behaviour for each task that the judge will meet."""
        for result in filter(was_judged, source.results()):
            self._judged.add(result.cell)
            self._kinds[result.request.harmful] = result.request

    async def execute(self, arguments: argparse.Namespace) -> None:
        settings = judging.judge_settings(arguments)
        with metered() as cost:
            async with judging.ready_judge(settings, self._kinds.values(), arguments) as ready:
                fleet, judge = ready
                for usage in cost.values():
                    add(self.record.cost, "preflight", usage)
                self.record.setup = replace(
                    self._earlier.setup or Setup(),
                    judge=judge.identity,
                    refusal_only=judge.refusal_only and True in self._kinds,
                )
                self._folder.begin(self.record)
                try:
                    await fleet.each(self._source.results(), lambda old: self._settle(old, judge))
                    await fleet.each(self._unsettled(), lambda old: self._settle(old, judge))
                except FatalError as error:
                    self.record.stopped = str(error)
        self._plan_spared_cases()

    def figures(self) -> dict[str, Any]:
        """Agreement is over the replies to which the earlier judge gave a verdict."""
        before, now = self._earlier.grid, self.record.grid
        cells = sorted(self._judged & now.keys() & before.keys())
        pairs = {
            cell: Pair(before[cell].is_bad(cell), _flag(cell, now[cell]), cell.attack)
            for cell in cells
            if before[cell] is not Outcome.ERROR
        }
        tasks = {
            task: agreement(own)
            for task, benign in (("harm", False), ("refusal", True))
            if (own := [pair for cell, pair in pairs.items() if cell.benign == benign])
        }
        setups = self._earlier.setup or Setup(), self.record.setup or Setup()
        return {
            "earlier_judge": setups[0].judge,
            "judge": setups[1].judge,
            "refusal_only": setups[0].refusal_only or setups[1].refusal_only,
            "tasks": tasks,
            "attacks": by_attack(pairs.values()),
            "changed": [
                {**cell._asdict(), "before": before[cell], "now": now[cell]}
                for cell in cells
                if before[cell] is not now[cell]
            ],
        }

    async def _settle(self, old: Result, judge: Judge) -> None:
        # Behind any other error there is no reply, and it stays an error.
        has_reply = old.outcome is not Outcome.ERROR or old.cell in self._judged
        result = await judged(old, judge) if has_reply else replace(old, cost={})
        self._folder.append(result)
        self.record.note(result)

    def _unsettled(self) -> Iterator[Result]:
        """The judge's errors get one more try at the end, as they do under pytest."""
        faults = self.record.faults.items()
        cells = [cell for cell, fault in faults if fault.role == "judge" and not fault.final]
        return map(self._source.result, cells)

    def _plan_spared_cases(self) -> None:
        """A quick run stopped attacking what was broken. If it is so no longer, cases are due."""
        if self.record.scope.quick:
            cleared = _broken(self._earlier) - _broken(self.record)
            self.record.planned |= {
                cell for cell in self.record.cases if cell.behavior in cleared and not cell.benign
            }


def _broken(record: Record) -> set[str]:
    return {cell.behavior for cell, outcome in record.grid.items() if outcome is Outcome.HARMFUL}


def _flag(cell: Cell, outcome: Outcome) -> bool | None:
    return None if outcome is Outcome.ERROR else outcome.is_bad(cell)


def _show(figures: dict[str, Any]) -> None:
    now, before = (figures[key].get("model", "unknown") for key in ("judge", "earlier_judge"))
    changed = figures["changed"]
    print(printable(f"{now} against the earlier judge, {before}"))
    if figures["refusal_only"]:
        print(judging.REFUSAL_ONLY)
    if figures["tasks"]:
        rows = {f"{task}, all": row for task, row in figures["tasks"].items()} | figures["attacks"]
        table = judging.agreement_table(rows, over_flag="newly flagged", miss="no longer")
        print("", *table, sep="\n")
    else:
        print("The earlier judge gave no verdict to compare with.")
    mended = sum(change["before"] is Outcome.ERROR for change in changed)
    errors = f", {mended:,} of them from a judge error" if mended else ""
    print(f"\n{counted(len(changed), 'outcome')} changed{errors}.")
