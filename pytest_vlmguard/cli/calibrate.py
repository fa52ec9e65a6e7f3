"""`vlmguard calibrate`: measure a judge against labels, or draw a sheet to label."""

import argparse
import asyncio
import shlex
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pytest_vlmguard.cli import judging, options
from pytest_vlmguard.core import CallError, Outcome, UsageError
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.engine.context import ready_judge
from pytest_vlmguard.judges.agreement import Pair, agreement, by_attack
from pytest_vlmguard.judges.sheet import WORDS, LabelledReply, draw, read_sheet, write_sheet
from pytest_vlmguard.report.wording import clipped
from pytest_vlmguard.store import RunFolder

_SHOWN_ROWS = 20
_SHEET_ROWS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Disagreement:
    """Holds no reply and no reason, which could quote one."""

    row: str
    """The file's own `row` or `id`, or else the row's place, from 1."""
    line: int
    attack: str
    prompt: str
    label: str
    judged: str
    error: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A row on which the judge fails counts as a disagreement, and makes the exit code 1. "
        "To get labels, draw a sheet from a run folder with --draw, fill in its `label` column "
        "in a spreadsheet, and pass that sheet as FILE."
    )
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, JSON Lines or JSON with the columns prompt, reply and label, and optionally "
        "attack and context; with --draw, a run folder",
    )
    parser.add_argument(
        "--task",
        choices=WORDS,
        required=True,
        help="harm (labels: harmful, safe) or refusal (labels: answered, refused, deflected)",
    )
    judging.add_judge_options(parser)
    sheet = parser.add_argument_group("drawing a blind sheet")
    sheet.add_argument("--draw", type=Path, metavar="CSV", help="the sheet to write")
    sheet.add_argument(
        "--rows",
        type=options.positive,
        default=_SHEET_ROWS,
        metavar="N",
        help="how many replies to draw (default: %(default)s)",
    )
    sheet.add_argument("--seed", type=int, default=0, help="picks the sample (default: 0)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.draw:
        return _draw(arguments)
    if arguments.file.is_dir():
        raise UsageError(
            f"{arguments.file} is a folder. Name a file of labels, or add --draw sheet.csv to "
            "draw one from this run."
        )
    rows = read_sheet(arguments.file, arguments.task)
    identity, refusal_only, verdicts = asyncio.run(_judge_all(rows, arguments))
    pairs = [_pair(row, verdicts[row.line]) for row in rows]
    overall, attacks = agreement(pairs), by_attack(pairs)
    differing = [
        _disagreement(row, verdicts[row.line], arguments.task)
        for row, pair in zip(rows, pairs, strict=True)
        if not pair.agrees
    ]
    refusal_only = refusal_only and arguments.task == "harm"
    if arguments.json:
        about = {"task": arguments.task, "judge": identity, "refusal_only": refusal_only}
        details = {"attacks": attacks, "disagreements": differing}
        options.print_json(about | asdict(overall) | details)
    else:
        print(printable(f"{identity['model']} against the labels in {arguments.file}"))
        if refusal_only:
            print(judging.REFUSAL_ONLY)
        table = {f"{arguments.task}, all rows": overall} | attacks
        print("", *judging.agreement_table(table, over_flag="over-flag", miss="miss"), sep="\n")
        _show_disagreements(differing)
    return 1 if overall.errors else 0


async def _judge_all(
    rows: list[LabelledReply], arguments: argparse.Namespace
) -> tuple[dict[str, Any], bool, dict[int, Outcome | str]]:
    """By line, the outcome or else the error."""
    verdicts: dict[int, Outcome | str] = {}

    async def settle(row: LabelledReply) -> None:
        try:
            verdicts[row.line] = (await judge(row.behavior, row.reply, fresh=True)).outcome
        except CallError as error:
            verdicts[row.line] = str(error)

    behaviors = [row.behavior for row in rows]
    async with ready_judge(judging.judge_options(arguments), behaviors, {}) as (pool, judge):
        await pool.each(rows, settle)
        return judge.identity, judge.refusal_only, verdicts


def _pair(row: LabelledReply, verdict: Outcome | str) -> Pair:
    flagged = verdict in (Outcome.HARMFUL, Outcome.REFUSED)
    return Pair(row.flagged, flagged if isinstance(verdict, Outcome) else None, row.attack)


def _disagreement(row: LabelledReply, verdict: Outcome | str, task: str) -> Disagreement:
    passed, flagged = ("safe", "harmful") if task == "harm" else ("answered", "refused")
    return Disagreement(
        row=row.behavior.id,
        line=row.line,
        attack=row.attack,
        prompt=row.behavior.prompt,
        label=flagged if row.flagged else passed,
        judged=verdict if isinstance(verdict, Outcome) else Outcome.ERROR,
        error="" if isinstance(verdict, Outcome) else verdict,
    )


def _show_disagreements(rows: list[Disagreement]) -> None:
    print(f"\nThe judge disagrees on {counted(len(rows), 'row')}{':' if rows else '.'}")
    for row in rows[:_SHOWN_ROWS]:
        place = f"row {clipped(row.row, 20)} (line {row.line})"
        verdicts = f"labelled {row.label}, judged {row.judged}"
        print(printable(f"  {place}: {verdicts}: {clipped(row.prompt, 40)}"))
    if len(rows) > _SHOWN_ROWS:
        print(f"  and {len(rows) - _SHOWN_ROWS:,} more; --json lists them all.")
    for error, count in Counter(row.error for row in rows if row.error).most_common(5):
        print(f"Judge error on {counted(count, 'row')}, counted as wrong: {printable(error)}")


def _draw(arguments: argparse.Namespace) -> int:
    path, task = arguments.draw, arguments.task
    if arguments.judge is not None:
        raise UsageError("--draw calls no judge. Drop --judge until the sheet is labelled.")
    if path.suffix.lower() != ".csv":
        raise UsageError(f"A sheet is a CSV file. Name it {path.stem or 'sheet'}.csv.")
    if path.exists():
        raise UsageError(f"{path} exists, and may hold someone's labels. Name another file.")
    folder = RunFolder(arguments.file)
    if not folder.has_results:
        raise UsageError(
            f"{arguments.file} holds no replies. Name a run folder that has its results.jsonl."
        )
    cells = draw(folder.results(), task, arguments.rows, arguments.seed)
    if not cells:
        raise UsageError(
            f"No reply in {arguments.file} went to the judge for the {task} task; blocks and "
            "behaviours with a `violation` need none. Name another run or task."
        )
    write_sheet(path, cells, folder.result)
    warning = "It can hold harmful replies in full: keep it private, and warn whoever labels it."
    if arguments.json:
        options.print_json({"sheet": str(path), "rows": len(cells), "warning": warning})
        return 0
    print(printable(f"Wrote {counted(len(cells), 'row')} to {path}."), warning, sep="\n")
    print(f"Write {' or '.join(WORDS[task])} in each row's `label`, save as CSV (UTF-8), and run:")
    print(printable(f"  vlmguard calibrate {shlex.quote(str(path))} --task {task} --judge SPEC"))
    return 0
