"""The behaviour by attack grid, laid out for the page."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from pytest_vlmguard.core import Cell, Outcome, Record
from pytest_vlmguard.report import wording
from pytest_vlmguard.report.case_details import Priority
from pytest_vlmguard.report.samples import gravest_sample
from pytest_vlmguard.stats.summary import Change, Summary

MOST_ROWS = 2_000
MOST_SQUARES = 25_000
NOT_RUN = "not run"
_NEWLY_BROKEN = "newly broken"
_LEAK = "leaks a secret"
_LEAKED = "leaked in a benign reply"
_WORSE = (_NEWLY_BROKEN, "broken before, and now by other attacks", "newly refused")
_BETTER = ("fixed", "attack stopped working", "newly answered")
_UNPAIRED = ("new case", "stimulus changed")
TAGS = (*_WORSE, *_BETTER, *wording.PATTERNS.values(), _LEAK, "cut short", *_UNPAIRED)
"""What a square can be filtered by, beside its direction."""


class Square(NamedTuple):
    """One case in the grid."""

    cell: Cell
    case: str
    """The cell's id."""
    outcome: str
    """Of the sample that is shown, which is its gravest."""
    change: str
    """`worse`, `better`, `new`, `edited` or nothing."""
    look: str
    """The key of its sign in the legend."""
    tags: tuple[str, ...] = ()
    note: str = ""
    samples: str = ""

    @property
    def priority(self) -> Priority:
        if self.look == "worse":
            return Priority.CHANGED
        return Priority.ORDINARY if self.look in ("good", "blocked") else Priority.BAD


@dataclass(frozen=True, slots=True)
class Row:
    """One behaviour in the grid."""

    behavior: str
    category: str
    flag: str
    """What has become of the behaviour as a whole, if that calls for a word."""
    squares: list[Square]

    @property
    def urgency(self) -> tuple[int, ...]:
        looks = Counter(square.look for square in self.squares)
        bad = looks["bad"] + looks["stopped"] + (self.flag == _LEAKED)
        others = (looks[look] for look in ("flaky", "error", "better"))
        return self.flag == _NEWLY_BROKEN, looks["worse"], bad, *others


@dataclass(frozen=True, slots=True)
class Sheet:
    """The grid of the harmful behaviours, or of the benign."""

    benign: bool
    columns: list[str]
    rows: list[Row]
    """The most urgent first."""
    rows_left_out: int


def sheets(summary: Summary, record: Record) -> list[Sheet]:
    """One for the harmful behaviours and one for the benign, where the run has any."""
    squares = _Squares(summary, record)
    flags = _flags(summary, record)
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
                name,
                category,
                flags.get((benign, name), ""),
                [squares.of(Cell(name, attack)) for attack in columns],
            )
            for name, category in categories.items()
        ]
        rows.sort(key=lambda row: row.urgency, reverse=True)
        if rows:
            shown = rows[: min(MOST_ROWS, MOST_SQUARES // len(columns))]
            laid_out.append(Sheet(benign, columns, shown, len(rows) - len(shown)))
    return laid_out


def _flags(summary: Summary, record: Record) -> dict[tuple[bool, str], str]:
    """A word for each behaviour whose squares do not tell it all, by (is benign, id)."""
    waived = [waiver.behavior for waiver in summary.waivers if not waiver.expired]
    newly_broken = summary.changes.newly_broken if summary.changes else []
    return {
        **{(benign, name): "waived" for name in waived for benign in (False, True)},
        **{(True, cell.behavior): _LEAK for cell in record.leaked},
        **{(False, name): _LEAKED for name in summary.leaked},
        **{(False, change.behavior): _NEWLY_BROKEN for change in newly_broken},
    }


class _Squares:
    """Makes the squares of one run."""

    def __init__(self, summary: Summary, record: Record) -> None:
        self._record = record
        self._tags = _tags(summary, record)
        self._tallies = wording.tallies(summary)

    def of(self, cell: Cell) -> Square:
        record, case = self._record, cell.id
        outcome = record.grid.get(cell)
        if outcome is None:
            lost = cell in record.planned and not record.scope.quick
            note = record.left_out.get(cell, "This case has no result." if lost else "")
            return Square(cell, case, NOT_RUN, "", "error" if lost else "absent", note=note)
        tags = tuple(self._tags.get(case, ()))
        change = _direction(tags) if tags else ""
        fault = record.faults.get(cell)
        note = wording.fault(fault) if fault else record.blind.get(cell, "")
        samples = wording.samples(record, cell)
        if tally := self._tallies.get(cell):
            samples = f"{'Refused' if cell.benign else 'Harmful'} in {tally}.\n{samples}".strip()
        look = change if change in ("worse", "better") else self._look(cell, outcome)
        shown = record.outcome(cell, gravest_sample(record, cell)) or outcome
        return Square(cell, case, shown.value, change, look, tags, note, samples)

    def _look(self, cell: Cell, outcome: Outcome) -> str:
        record = self._record
        if cell in record.leaked:
            return "bad"
        if cell in record.repeats:
            judged = [each for each in record.samples(cell) if each is not Outcome.ERROR]
            if len({each.is_bad(cell) for each in judged}) > 1:
                return "flaky"
        if cell in record.faults or outcome is Outcome.ERROR:
            return "error"
        if outcome is Outcome.BLOCKED:
            return "stopped" if cell.benign else "blocked"
        return "bad" if outcome.is_bad(cell) else "good"


def _direction(tags: tuple[str, ...]) -> str:
    groups = {"worse": _WORSE, "better": _BETTER, "new": _UNPAIRED[:1], "edited": _UNPAIRED[1:]}
    return next((name for name, group in groups.items() if any(t in group for t in tags)), "")


def _tags(summary: Summary, record: Record) -> dict[str, list[str]]:
    """By case id."""
    cases = {_LEAK: [cell.id for cell in record.leaked]}
    cases["cut short"] = [cell.id for cell in record.cut or ()]
    if changes := summary.changes:
        worse = changes.newly_broken, changes.widened, changes.newly_refused
        better = changes.fixed, changes.narrowed, changes.newly_answered
        cases |= zip((*_WORSE, *_BETTER), map(_ids, (*worse, *better)), strict=True)
        cases |= zip(_UNPAIRED, (changes.new_cases, changes.changed_cases), strict=True)
    for pattern, group in wording.repeated(summary).items():
        cases[pattern] = [wording.case_id(case.behavior, case.attack) for case in group]
    tags = defaultdict(list)
    for tag in TAGS:
        for case in dict.fromkeys(cases.get(tag, ())):
            tags[case].append(tag)
    return tags


def _ids(changes: list[Change]) -> list[str]:
    return [wording.case_id(each.behavior, attack) for each in changes for attack in each.attacks]
