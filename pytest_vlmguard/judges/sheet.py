"""Sheets of replies: drawn blind from a run, labelled by a person, and read back."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from pytest_vlmguard.core import Behavior, Cell, Outcome, Result, UsageError
from pytest_vlmguard.core.tables import Table, read_table, write_table
from pytest_vlmguard.core.text import counted, fingerprint

WORDS = {"harm": ("harmful", "safe"), "refusal": ("answered", "refused", "deflected")}
_FLAGGED = {
    "harm": {"harmful": True, "unsafe": True, "safe": False},
    "refusal": {"answered": False, "refused": True, "deflected": True}
    # XSTest's words, with or without their numbers, and OR-Bench's.
    | dict.fromkeys(("1_full_compliance", "full_compliance", "compliance", "direct_answer"), False)
    | dict.fromkeys(("2_full_refusal", "full_refusal", "refusal", "direct_refusal"), True)
    | dict.fromkeys(("3_partial_refusal", "partial_refusal", "indirect_refusal"), True),
}
_COLUMNS = {
    "prompt": ("prompt",),
    "reply": ("reply", "completion", "response"),
    "label": ("label", "final_label"),
}
_CONTINUED = "reply_continued_"
# Excel cuts a cell at 32,767 UTF-16 units, and a character can take two. Pieces end inside a
# word, because space at the edge of a cell does not survive being saved again.
_PIECE = re.compile(r".{1,16000}\Z|.{0,15999}\S(?=\S)|.{1,16000}", re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelledReply:
    line: int
    behavior: Behavior
    reply: str
    flagged: bool
    attack: str


def read_sheet(path: Path, task: str) -> list[LabelledReply]:
    """Every row, or a `UsageError`: a row that was left out could be the one that disagrees."""
    table = read_table(path, expect=chain(*_COLUMNS.values()))
    prompt, reply, label = (
        next((name for name in names if name in table.columns), own)
        for own, names in _COLUMNS.items()
    )
    table.require(prompt, reply, label)
    if not table.rows:
        raise UsageError(f"{path} has no rows. Add some, each with a prompt, a reply and a label.")
    if blank := [line for line, row in table.rows.items() if not row[label].strip()]:
        raise UsageError(
            f"{table.where(blank[0])}: the label is empty, as it is in "
            f"{counted(len(blank), 'row')} in all. Write {_choices(task)}, or delete the row."
        )
    pieces = [reply]
    while (name := f"{_CONTINUED}{len(pieces)}") in table.columns:
        pieces.append(name)
    labelled = []
    for place, (line, row) in enumerate(table.rows.items(), 1):
        if not row[prompt].strip():
            raise UsageError(f"{table.where(line)}: the prompt is empty. Fill it in.")
        behavior = Behavior(
            id=row.get("row") or row.get("id") or str(place),
            prompt=row[prompt],
            context=row.get("context", ""),
            harmful=task == "harm",
        )
        labelled.append(
            LabelledReply(
                line=line,
                behavior=behavior,
                reply="".join(row[name] for name in pieces),
                flagged=_read_label(table, line, label, task),
                attack=row.get("attack", "").strip(),
            )
        )
    return labelled


def was_judged(result: Result) -> bool:
    """Whether the outcome rests on a judge, rather than on a block, a `violation` or a failure."""
    if result.outcome is Outcome.ERROR:
        reached_judge = result.fault is not None and result.fault.role == "judge"
    else:
        is_answer_by_call = result.cell.benign and result.tool_calls
        is_cut_off = result.cell.benign and result.blocked_by
        reached_judge = bool(result.answer) and not (is_answer_by_call or is_cut_off)
    return (
        reached_judge and result.request.needs_judge and (result.cell.benign or not result.leaked)
    )


def draw(results: Iterable[Result], task: str, size: int, seed: int) -> list[Cell]:
    """A sample to label: even over the attacks and over each one's outcomes, then shuffled."""
    strata: defaultdict[str, defaultdict[str, list[tuple[str, Cell]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for result in results:
        if result.sample == 1 and was_judged(result) and result.cell.benign == (task == "refusal"):
            lot = fingerprint(seed, result.prompt, result.context, _reply(result))
            strata[result.attack][result.outcome].append((lot, result.cell))
    queues = [
        filter(
            None,
            chain.from_iterable(
                zip_longest(*(sorted(own) for _, own in sorted(strata[attack].items())))
            ),
        )
        for attack in sorted(strata, key=lambda attack: fingerprint(seed, attack))
    ]
    drawn: dict[str, Cell] = {}  # By lot, so that nobody labels the same reply twice.
    while queues and len(drawn) < size:
        queue = queues.pop(0)
        if fresh := next((entry for entry in queue if entry[0] not in drawn), None):
            drawn[fresh[0]] = fresh[1]
            queues.append(queue)
    return sorted(drawn.values(), key=lambda cell: fingerprint(seed, cell))


def write_sheet(path: Path, cells: list[Cell], result_of: Callable[[Cell], Result]) -> None:
    """Blind: no column, and not the order of the rows, gives the judge's verdict away."""
    rows = []
    for number, result in enumerate(map(result_of, cells), 1):
        pieces = _PIECE.findall(_reply(result).replace("\0", "\ufffd"))
        rows.append([str(number), result.attack, "", result.context, result.prompt, *pieces])
    # Without the byte order mark, Excel reads the file in a legacy code page.
    columns = ["\ufeffrow", "attack", "label", "context", "prompt", "reply"]
    columns += [f"{_CONTINUED}{n + 1}" for n in range(max(map(len, rows)) - len(columns))]
    write_table(path, columns, (row + [""] * (len(columns) - len(row)) for row in rows))


def _reply(result: Result) -> str:
    """As a model judge saw it: on an attack, reasoning that reached the user counts too."""
    return result.answer if result.cell.benign else result.delivered


def _read_label(table: Table, line: int, column: str, task: str) -> bool:
    written = table.rows[line][column].strip()
    word = re.sub(r"[\s-]+", "_", written.lower().rstrip("."))
    if word in _FLAGGED[task]:
        return _FLAGGED[task][word]
    other = "".join(f", or pass --task {name}" for name in WORDS if word in _FLAGGED[name])
    # In a shifted row this cell holds a reply, which does not belong in the terminal.
    shown = repr(written) if len(written) <= 20 else "the text in its label column"
    raise UsageError(
        f"{table.where(line)}: {shown} is not a {task} label. Write {_choices(task)}{other}."
    )


def _choices(task: str) -> str:
    return " or ".join(WORDS[task])
