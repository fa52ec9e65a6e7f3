"""From lists of cells to rows: which one is the header, and whether the others fit it."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.tables.table import Header, Row, Stream, column_name, refuse_repeats
from pytest_vlmguard.core.text import counted

NumberedCells = tuple[int, list[str]]
"""The number of a row or of its first line, and its cells."""

_RECORDS_ABOVE_HEADER = 50


class Candidate(NamedTuple):
    """A record that may be the header."""

    number: int
    known: int
    """How many of its cells are expected names."""
    width: int
    """How many of its cells are filled."""
    first: bool
    """Whether nothing stands above it."""


def find_header(records: Iterable[NumberedCells], expect: Collection[str]) -> Candidate:
    """The first record that holds anything, unless it is a title above one with expected names.

    Whatever is above the header is dropped, so a later record needs more than such a name, which
    a row of data can hold too.
    """
    best = previous = Candidate(1, 0, 0, first=True)
    widest, after_gap = 0, False
    for number, cells in islice(records, _RECORDS_ABOVE_HEADER):
        names = [name for name in map(column_name, cells) if name]
        if not names:
            after_gap = True
            continue
        known, width = sum(name.strip("*`") in expect for name in names), len(names)
        if best.known:
            is_next = previous is best and known == width
            stands_out = is_next or 1 < best.width < width or (after_gap and known > width / 2)
        else:
            stands_out = width > widest or known > width / 2
        previous = Candidate(number, known, width, first=not widest)
        if previous.first or (known > best.known and stands_out):
            best = previous
        widest, after_gap = max(widest, width), False
    return best


def under_header(path: Path, records: Iterable[NumberedCells], unit: str, advice: str) -> Stream:
    """The rows under the first record. `advice` says how to mend one that does not fit."""
    records = iter(records)
    names = [column_name(cell) for cell in next((cells for _, cells in records if any(cells)), [])]
    header = Header(path, [name for name in names if name], unit)
    refuse_repeats(header.columns, str(path))
    return header, _rows(header, names, records, advice)


def _rows(
    header: Header, names: list[str], records: Iterable[NumberedCells], advice: str
) -> Iterator[tuple[int, Row]]:
    named = max((place for place, name in enumerate(names, 1) if name), default=0)
    has_unnamed = "" in names
    first: NumberedCells | None = None
    for record in records:
        number, cells = record
        if not any(cells):
            continue
        # Files that were joined repeat their header.
        if column_name(cells[-1]) == names[-1] and list(map(column_name, cells)) == names:
            continue
        first = first or record
        if len(cells) != named or len(first[1]) != named:
            # Empty cells past the header are harmless if every row has them. Else text has moved.
            wider = first if len(first[1]) > len(cells) else record
            if len(wider[1]) > len(names) and len(first[1]) != len(cells):
                raise _misfit(header, wider, named, advice)
            if any(cells[named:]) or len(cells) == 1 < named:
                raise _misfit(header, record, named, advice)
            cells = cells + [""] * (named - len(cells))
        row = dict(zip(names, cells, strict=False))
        if has_unnamed:
            row.pop("", None)
        yield number, row


def _misfit(header: Header, record: NumberedCells, named: int, advice: str) -> UsageError:
    number, cells = record
    return UsageError(
        f"{header.where(number)}: the header has {counted(named, 'column')} and this row has "
        f"{len(cells)}. {advice}"
    )
