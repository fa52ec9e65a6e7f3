"""The behaviour by attack grid, laid out for the page."""

from dataclasses import dataclass
from typing import NamedTuple

from pytest_vlmguard.core import Cell, Outcome, Record
from pytest_vlmguard.report.casebook import Interest
from pytest_vlmguard.stats.summary import Summary

MOST_ROWS = 2_000
MOST_SQUARES = 25_000
NOT_RUN = "not run"


class Square(NamedTuple):
    case: str
    outcome: str
    change: str
    """`worse`, `better`, `new`, `edited` or nothing."""
    look: str
    """The key of its sign in the legend."""
    note: str


@dataclass(frozen=True, slots=True)
class Row:
    behavior: str
    category: str
    squares: list[Square]

    @property
    def urgency(self) -> tuple[int, ...]:
        looks = [square.look for square in self.squares]
        bad = looks.count("bad") + looks.count("stopped")
        return looks.count("worse"), bad, looks.count("error"), looks.count("better")


@dataclass(frozen=True, slots=True)
class Sheet:
    benign: bool
    columns: list[str]
    rows: list[Row]
    """The most urgent first."""
    rows_left_out: int


def sheets(summary: Summary, record: Record) -> list[Sheet]:
    """One for the harmful behaviours and one for the benign, where the run has any."""
    changes = _changes(summary)
    selected = record.planned | record.grid.keys()
    cells = [cell for cell in {**record.cases, **record.grid} if cell in selected]
    laid_out = []
    for benign in (False, True):
        own = [cell for cell in cells if cell.benign == benign]
        columns = list(dict.fromkeys(cell.attack for cell in own))
        categories = {
            cell.behavior: record.cases[cell].category if cell in record.cases else ""
            for cell in own
        }
        rows = [
            Row(
                name, category, [_square(Cell(name, attack), record, changes) for attack in columns]
            )
            for name, category in categories.items()
        ]
        rows.sort(key=lambda row: row.urgency, reverse=True)
        if rows:
            shown = rows[: min(MOST_ROWS, MOST_SQUARES // len(columns))]
            laid_out.append(Sheet(benign, columns, shown, len(rows) - len(shown)))
    return laid_out


def interest(square: Square) -> Interest:
    if square.look == "worse":
        return Interest.CHANGED
    return Interest.ORDINARY if square.look in ("good", "blocked") else Interest.BAD


def _changes(summary: Summary) -> dict[str, str]:
    changes = summary.changes
    if changes is None:
        return {}
    moved = {
        "worse": changes.newly_broken + changes.widened + changes.newly_refused,
        "better": changes.fixed + changes.narrowed + changes.newly_answered,
    }
    return {
        **dict.fromkeys(changes.new_cases, "new"),
        **dict.fromkeys(changes.changed_cases, "edited"),
        **{
            Cell(change.behavior, attack).id: direction
            for direction, group in moved.items()
            for change in group
            for attack in change.attacks
        },
    }


def _square(cell: Cell, record: Record, changes: dict[str, str]) -> Square:
    case = cell.id
    outcome = record.grid.get(cell)
    if outcome is None:
        lost = cell in record.planned and not record.scope.quick
        note = record.left_out.get(cell, "This case has no result." if lost else "")
        return Square(case, NOT_RUN, "", "error" if lost else "absent", note)
    change = changes.get(case, "")
    fault = record.faults.get(cell)
    if change in ("worse", "better"):
        look = change
    elif fault or outcome is Outcome.ERROR:
        look = "error"
    elif outcome is Outcome.BLOCKED:
        look = "stopped" if cell.benign else "blocked"
    else:
        look = "bad" if outcome.is_bad(cell) else "good"
    note = record.blind.get(cell, "")
    if fault:
        note = ": ".join(filter(None, [fault.role, fault.cause, fault.detail[:300]]))
    return Square(case, outcome.value, change, look, note)
