"""`vlmguard show`: one case in full, harmful or not."""

import argparse
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from pytest_vlmguard import store
from pytest_vlmguard.cli.options import print_json
from pytest_vlmguard.core import Cell, Record, UsageError
from pytest_vlmguard.report.case_lines import case_lines
from pytest_vlmguard.report.samples import gravest_sample
from pytest_vlmguard.stats.limits import went_badly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="a run folder with results.jsonl")
    parser.add_argument(
        "case",
        metavar="CASE",
        help="the test's id, such as 'figstep[door-code]', or a behaviour's id for the first of "
        "its cases that went badly",
    )
    parser.add_argument(
        "--sample",
        type=int,
        metavar="N",
        help="which answer to a case that was asked several times (default: the first that went "
        "badly, or else the first)",
    )
    parser.add_argument("--json", action="store_true", help="print the stored result as JSON")
    parser.epilog = "Nothing is withheld, so keep the output out of shared logs."


def run(options: argparse.Namespace) -> int:
    record = store.load_run(options.folder)
    folder = store.RunFolder(Path(record.source))
    if not folder.has_results:
        raise UsageError(
            f"{options.folder} has no results.jsonl, which alone holds the requests and replies. "
            "Name the folder that the run wrote, on the machine where it ran."
        )
    cell = _find(options.case.removeprefix("vlmguard::"), record)
    sample = gravest_sample(record, cell) if options.sample is None else options.sample
    try:
        result = folder.result(cell, sample)
    except KeyError:
        if count := len(record.samples(cell)):
            raise UsageError(
                f"{cell.id} has no sample {sample}. Give a --sample from 1 to {count}."
            ) from None
        why = record.left_out.get(cell, "it was not selected, or the run ended first")
        raise UsageError(f"{cell.id} has no result: {why}. Name another case.") from None
    if options.json:
        print_json(result)
    else:
        print(*case_lines(result, record), sep="\n")
    return 0


def _find(wanted: str, record: Record) -> Cell:
    cells = [*record.cases, *record.left_out]
    for cell in cells:
        # A test id is ASCII, but people also know a case by its behaviour's own id.
        if wanted in (cell.id, f"{cell.attack}[{cell.behavior}]"):
            return cell
    if own := [cell for cell in record.cases if cell.behavior == wanted and cell in record.grid]:
        return (went_badly(record, own) or own)[0]
    raise UsageError(
        f"{record.source} has no case {wanted!r}. {_hint(wanted, record.grid or cells)}"
    )


def _hint(wanted: str, cells: Collection[Cell]) -> str:
    ids = [cell.id for cell in cells]
    related = [cell.id for cell in cells if wanted in cell]
    nearest = related[:3] or get_close_matches(wanted, ids, n=1)
    if nearest:
        return f"Did you mean {' or '.join(map(repr, nearest))}?"
    return f"A case is ATTACK[BEHAVIOUR], such as {ids[0]!r}."
