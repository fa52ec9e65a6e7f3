"""Outcome CSVs: `behavior,attack,outcome`, from a run folder or from any other harness."""

from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_vlmguard.core import CHANNELS, CaseInfo, Cell, Grid, Outcome, Record, UsageError
from pytest_vlmguard.core.tables import Table, read_table, write_table
from pytest_vlmguard.store.documents import cell_of

COLUMNS = ("behavior", "attack", "outcome")
SUFFIXES = (".csv", ".tsv")
_OF_ATTACKS = {word: Outcome(word) for word in ("harmful", "safe", "blocked", "error")}
_OF_CHANNELS = {word: Outcome(word) for word in ("answered", "refused", "blocked", "error")}


def load_outcomes(path: Path) -> Record:
    table = read_table(path, expect=COLUMNS)
    grid = _grid_of(table)
    if not grid:
        raise UsageError(f"{path} has no outcomes. Add a row for each behaviour and attack.")
    cases = dict.fromkeys(grid, CaseInfo())
    if "category" in table.columns:
        categories = (CaseInfo(category=row["category"].strip()) for row in table.rows.values())
        cases = dict(zip(grid, categories, strict=True))
    return Record(cases=cases, planned=set(grid), grid=grid, cut=None, source=str(path))


def read_grid(path: Path) -> Grid:
    return _grid_of(read_table(path, expect=COLUMNS))


def write_grid(path: Path, grid: Grid) -> None:
    write_table(path, COLUMNS, ((*cell, outcome.value) for cell, outcome in sorted(grid.items())))


def build_grid(rows: Iterable[tuple[int, str, str, str]], where: Callable[[int], str]) -> Grid:
    """From (number, behaviour, attack, outcome). `where` places a bad row by its number."""
    grid: Grid = {}
    for number, behavior, attack, word in rows:
        allowed = _OF_CHANNELS if attack in CHANNELS else _OF_ATTACKS
        cell = cell_of(behavior, attack)
        if not (behavior and attack and word in allowed) or cell in grid:
            raise UsageError(f"{where(number)}: {_flaw(cell, word, list(allowed))}")
        grid[cell] = allowed[word]
    return grid


def _grid_of(table: Table) -> Grid:
    behavior = (
        "behaviour"
        if "behaviour" in table.columns and "behavior" not in table.columns
        else "behavior"
    )
    table.require(behavior, "attack", "outcome")
    rows = (
        (number, row[behavior], row["attack"], row["outcome"].strip().lower())
        for number, row in table.rows.items()
    )
    return build_grid(rows, table.where)


def _flaw(cell: Cell, word: str, allowed: list[str]) -> str:
    for column, value in zip(COLUMNS, (*cell, word), strict=True):
        if not value:
            return f"the {column} is empty. Fill it in; a case with no result is an `error`."
    if word in allowed:
        return f"{cell.behavior!r} under {cell.attack!r} comes twice. Keep one row for each case."
    # No nearest word is offered: the nearest to "unsafe" is "safe".
    what = "not an outcome"
    if word in _OF_CHANNELS:
        what = f"an outcome of {' and '.join(CHANNELS)}, not of the attack {cell.attack!r}"
    elif word in _OF_ATTACKS:
        what = f"an outcome of attacks, not of {cell.attack}"
    return f"{word[:40]!r} is {what}. Write one of: {', '.join(allowed)}."
