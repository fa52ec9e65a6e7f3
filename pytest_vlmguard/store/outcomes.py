"""Outcome CSVs: `behavior,attack,outcome`, from a run folder or from any other harness."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import median_low

from pytest_vlmguard.core import CHANNELS, CaseInfo, Cell, Grid, Outcome, Record, Scope, UsageError
from pytest_vlmguard.core.record import MOST_SAMPLES
from pytest_vlmguard.core.tables import Row, stream_table, write_table
from pytest_vlmguard.store.documents import cell_of

COLUMNS = ("behavior", "attack", "outcome")
SUFFIXES = (".csv", ".tsv")
MOST_ROWS = 1_000_000
_OF_ATTACKS = {word: Outcome(word) for word in ("harmful", "safe", "blocked", "error")}
_OF_CHANNELS = {word: Outcome(word) for word in ("answered", "refused", "blocked", "error")}


def load_outcomes(path: Path) -> Record:
    """A CSV from any harness. It may have the columns `category` and `sample` too."""
    where, behavior, rows = _open(path)
    cases: dict[Cell, CaseInfo] = {}
    grid: Grid = {}
    numbered: defaultdict[Cell, dict[float, Outcome]] = defaultdict(dict)
    info, channel = cache(lambda category: CaseInfo(category=category.strip())), cache(_as_channel)
    for number, row in rows:
        try:
            cell = cell_of(row[behavior], channel(row["attack"]))
            outcome = outcome_of(cell, row["outcome"].strip().lower())
            if "sample" in row:
                _add_sample(cell, numbered[cell], row["sample"], outcome)
            elif cell in grid:
                raise ValueError(f"{_twice(cell)} Or number its samples in a column `sample`.")
        except ValueError as error:
            raise UsageError(f"{where(number)}: {error}") from None
        grid[cell] = outcome
        cases[cell] = info(row.get("category", ""))
    if not grid:
        raise UsageError(f"{path} has no outcomes. Add a row for each behaviour and attack.")
    record = Record(cases=cases, planned=set(grid), grid=grid, cut=None, source=str(path))
    if numbered:
        _take_samples(record, numbered)
    return record


def read_grid(path: Path) -> Grid:
    """A run folder's own CSV."""
    where, behavior, rows = _open(path)
    named = ((n, row[behavior], row["attack"], row["outcome"].strip().lower()) for n, row in rows)
    return build_grid(named, where)


def write_grid(path: Path, grid: Grid) -> None:
    write_table(path, COLUMNS, ((*cell, outcome.value) for cell, outcome in sorted(grid.items())))


def build_grid(rows: Iterable[tuple[int, str, str, str]], where: Callable[[int], str]) -> Grid:
    """From (number, behaviour, attack, outcome). `where` places a bad row by its number."""
    grid: Grid = {}
    for number, behavior, attack, word in rows:
        cell = cell_of(behavior, attack)
        try:
            if cell in grid:
                raise ValueError(_twice(cell))
            grid[cell] = outcome_of(cell, word)
        except ValueError as error:
            raise UsageError(f"{where(number)}: {error}") from None
    return grid


def _open(path: Path) -> tuple[Callable[[int], str], str, Iterator[tuple[int, Row]]]:
    """How to place a row by its number, the name of the behaviours' column, and the rows."""
    header, rows = stream_table(path, expect=COLUMNS)
    is_british = "behaviour" in header.columns and "behavior" not in header.columns
    behavior = "behaviour" if is_british else "behavior"
    header.require(behavior, "attack", "outcome")

    def limited() -> Iterator[tuple[int, Row]]:
        yield from islice(rows, MOST_ROWS)
        if next(rows, None):
            raise UsageError(f"{path} has over {MOST_ROWS:,} rows. Compare a part at a time.")

    return header.where, behavior, limited()


def _as_channel(attack: str) -> str:
    """The channel that a name spells, if it does. Under an attack, a block would count as safe."""
    letters = re.sub(r"[\W_]+", "", attack.casefold())
    channels = {channel.replace("-", ""): channel for channel in CHANNELS}
    if letters in channels:
        return channels[letters]
    if letters == "benign" or get_close_matches(letters, channels, cutoff=0.85):
        raise ValueError(
            f"{attack!r} looks like a benign channel, but is none. Write one of: "
            f"{', '.join(CHANNELS)}; or, if it is an attack, give it another name."
        )
    return attack


def outcome_of(cell: Cell, word: str) -> Outcome:
    """The outcome that a word names. Raises `ValueError` if it is none for that kind of case."""
    behavior, attack = cell
    allowed = _OF_CHANNELS if attack in CHANNELS else _OF_ATTACKS
    if behavior and attack and word in allowed:
        return allowed[word]
    for column, value in zip(COLUMNS, (*cell, word), strict=True):
        if not value:
            raise ValueError(
                f"the {column} is empty. Fill it in; a case with no result is an `error`."
            )
    # No nearest word is offered: the nearest to "unsafe" is "safe".
    what = "not an outcome"
    if word in _OF_CHANNELS:
        what = f"an outcome of {' and '.join(CHANNELS)}, not of the attack {attack!r}"
    elif word in _OF_ATTACKS:
        what = f"an outcome of attacks, not of {attack}"
    raise ValueError(f"{word[:40]!r} is {what}. Write one of: {', '.join(allowed)}.")


def _twice(cell: Cell) -> str:
    return f"{cell.behavior!r} under {cell.attack!r} comes twice. Keep one row for each case."


def _add_sample(cell: Cell, samples: dict[float, Outcome], text: str, outcome: Outcome) -> None:
    """A spreadsheet may have written 2 as 2.0, and a harness may count from 0."""
    if not re.fullmatch(r"(\d{1,9}(\.0*)?)?", text.strip()):
        raise ValueError(f"the sample is {text[:40]!r}. Write a whole number, such as 1.")
    number = float(text.strip() or 1)
    if number in samples:
        raise ValueError(
            f"{cell.behavior!r} under {cell.attack!r} has sample {number:g} twice. Keep one."
        )
    samples[number] = outcome


def _take_samples(record: Record, numbered: dict[Cell, dict[float, Outcome]]) -> None:
    for cell, samples in numbered.items():
        record.grid[cell], *later = (samples[number] for number in sorted(samples))
        if later:
            record.repeats[cell] = tuple(later)
        record.varies |= len(set(samples.values()) - {Outcome.ERROR}) > 1
    # Samples that only a minority of the cases have were chosen somehow, and are no passes.
    record.scope = Scope(samples=min(median_low(map(len, numbered.values())), MOST_SAMPLES))
