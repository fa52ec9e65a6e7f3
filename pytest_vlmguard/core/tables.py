"""Rows of text from CSV, JSON Lines or JSON, and CSV that is safe in a spreadsheet."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.files import read_text, write_atomically
from pytest_vlmguard.core.text import counted

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".arrow", ".zip", ".gz")
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
# Earlier apostrophes are part of the pattern, so that adding one can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*(?:[=+@\uff1d\uff0b\uff0d\uff20]|-(?![\d.]+\Z)))")
_FENCED = re.compile(r"```\w*(\r?\n.*\n)```\s*", re.DOTALL)
_VISIBLE = re.compile(r"[^\s\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Table:
    """Column names are trimmed and in lower case. Every row has every column.

    A CSV cell is trimmed unless it is quoted. JSON's null is "", and its other values are text.
    """

    path: Path
    columns: list[str]
    rows: dict[int, dict[str, str]]
    """By the line on which the row starts, or by its place in a JSON document, from 1."""
    unit: str = "line"
    nested: frozenset[str] = frozenset()
    """Columns in which JSON has a list or an object."""

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.columns:
                raise UsageError(
                    f"{self.path} has no {name!r} column; {self.found}. Add or rename one."
                )
            if name in self.nested:
                raise UsageError(f"{self.path}: {name!r} holds lists or objects. Make it text.")

    @property
    def found(self) -> str:
        names = ", ".join(name[:40] for name in self.columns[:30])
        return f"it has {names}" if names else "it is empty"

    def where(self, number: int) -> str:
        return f"{self.path}, {self.unit} {number}"


def read_table(path: Path, *, expect: Iterable[str] = (), limit: int = 200_000_000) -> Table:
    """`expect` holds column names, any one of which marks a row as the header. `limit` is bytes."""
    suffix = path.suffix.lower()
    if suffix in _BINARY_SUFFIXES:
        raise UsageError(f"{path} is not a text file. Export it as CSV (UTF-8) or JSON Lines.")
    text = read_text(path, limit=limit)
    if fenced := _FENCED.fullmatch(text):  # Pasted from a chat or a README.
        text = fenced[1]
    if "\0" in text:
        raise UsageError(f"{path} holds null bytes. Save it again as UTF-8 text.")
    if suffix in _JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _read_json(path, text, set(expect))
    previous_limit = csv.field_size_limit(len(text) + 1)
    try:
        return _read_csv(path, io.StringIO(text, newline="").readlines(), set(expect))
    finally:
        csv.field_size_limit(previous_limit)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write a CSV whose text stays text in a spreadsheet, and that `read_table` reads back."""
    lines = (",".join(_written(str(cell)) for cell in row) + "\n" for row in (columns, *rows))
    write_atomically(path, "".join(lines))


def _written(cell: str) -> str:
    if _FORMULA.match(cell):
        cell = f"'{cell}"
    # Some spreadsheets split at semicolons and tabs too, which could start a formula mid-cell.
    return _quoted(cell) if re.search(r'[,;\t"\r\n]|^\s|\s$', cell) else cell


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _read_cell(cell: str, source: str) -> str:
    if cell != cell.strip() and _quoted(cell) not in source:
        cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _name(text: str) -> str:
    return text.replace("\ufeff", "").replace("\u200b", "").strip().lower()


def _read_csv(path: Path, lines: list[str], expect: set[str]) -> Table:
    start, delimiter = _find_header(lines, expect)
    records = _records(path, lines, start, delimiter)
    header = [_name(cell) for cell in next(records, (0, []))[1]]
    columns = [name for name in header if name]
    _refuse_repeats(columns, str(path))
    # Files that were joined repeat their header.
    body = {
        number: cells
        for number, cells in records
        if _name(cells[0]) != header[0] or list(map(_name, cells)) != header
    }
    named = max((place for place, name in enumerate(header, 1) if name), default=0)
    width = max(len(header), min(map(len, body.values()), default=0))
    rows = {}
    for number, cells in body.items():
        if len(cells) > width or any(cells[named:]) or len(cells) == 1 < named:
            raise UsageError(
                f"{path}, line {number}: the header has {counted(named, 'column')} and this row "
                f"has {len(cells)}. Give it one cell for each, and put double quotes around text "
                f"that holds {delimiter!r} or a line break."
            )
        cells += [""] * (named - len(cells))
        rows[number] = dict(zip(header, cells, strict=False))
        rows[number].pop("", None)
    return Table(path, columns, rows)


def _find_header(lines: list[str], expect: set[str]) -> tuple[int, str]:
    """The first line that holds anything, unless it is a title above one with expected names."""
    start, delimiter, most_known, widest = 0, ",", -1, 0
    for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        known, width, mark = max(
            (_split_header(line, mark, expect) for mark in _DELIMITERS), key=lambda s: s[:2]
        )
        # A row of data can hold an expected name too, but is no wider than the header above it.
        stands_out = width > widest or known == width or (not most_known and known > width / 2)
        if width and known > most_known and stands_out:
            start, delimiter, most_known = index, mark, known
        widest = max(widest, width)
    return start, delimiter


def _split_header(line: str, delimiter: str, expect: set[str]) -> tuple[int, int, str]:
    """How many expected names the line has, how many names, and the delimiter to read with."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    names = [name for name in map(_name, cells) if name.strip(_DELIMITERS)]
    # One column has no delimiter, so its commas are text.
    return len(expect.intersection(names)), len(names), delimiter if len(cells) > 1 else "\0"


def _records(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with the number of its first line."""
    reader = csv.reader(
        islice(lines, start, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    first = start
    try:
        for cells in reader:
            if '"' in lines[first] or "'" in lines[first]:
                source = "".join(lines[first : start + reader.line_num])
                cells = [_read_cell(cell, source) for cell in cells]
            else:
                cells = list(map(str.strip, cells))
            if any(cells):
                yield first + 1, cells
            first = start + reader.line_num
    except csv.Error:
        raise UsageError(
            f"{path}, line {first + 1}: a cell opens with a double quote and does not end with "
            'one. Quote the whole cell, and write each " inside it as "".'
        ) from None


def _read_json(path: Path, text: str, expect: set[str]) -> Table:
    items, unit = dict(_json_values(path, text)), "line"
    if len(items) == 1 and (listed := _listed_rows(items[min(items)], expect)) is not None:
        items, unit = dict(enumerate(listed, 1)), "row"
    rows: dict[int, dict[str, str]] = {}
    nested: set[str] = set()
    for number, item in items.items():
        where = f"{path}, {unit} {number}"
        if not isinstance(item, dict):
            raise UsageError(f'{where}: a row must be an object, such as {{"prompt": "..."}}.')
        rows[number] = {_name(key): _text(value) for key, value in item.items()}
        if len(rows[number]) < len(item):
            _refuse_repeats(map(_name, item), where)
        if _SURROGATE.search("".join((*item, *rows[number].values()))):
            raise UsageError(f"{where}: a \\u escape is half of a character. Mend or remove it.")
        nested.update(_name(key) for key, value in item.items() if isinstance(value, list | dict))
    blank = {name: "" for row in rows.values() for name in row}
    filled = {number: blank | row for number, row in rows.items()}
    return Table(path, list(blank), filled, unit, frozenset(nested))


def _json_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line, which reads JSON and JSON Lines alike."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            _refuse_repeats((key for key, _ in pairs), f"{path}, from line {line}")
        return found

    # Numbers keep their spelling, so that an id is the same as in a CSV.
    decoder = json.JSONDecoder(
        object_pairs_hook=unique, parse_int=str, parse_float=str, parse_constant=lambda _: None
    )
    line, start, end = 0, 0, 0
    while match := _VISIBLE.search(text, end):
        breaks = text.count("\n", start, match.start())
        line, start = line + max(1, breaks + (line == 0)), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON "
                f"({error.msg.removesuffix(' at')}). Mend it there or just before."
            ) from None
        except RecursionError:
            raise UsageError(f"{path}, line {line}: nested too deeply. Use flat rows.") from None
        yield line, value


def _listed_rows(document: Any, expect: set[str]) -> list[Any] | None:
    """The rows of a whole JSON document, or None if it is itself one row."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or expect & set(map(_name, document)):
        return None
    lists = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1:
        return lists[0]
    with suppress(TypeError):
        return [{"id": key, **row} for key, row in document.items()]
    return None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _refuse_repeats(names: Iterable[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"{where}: the name {name[:40]!r} is used twice. Rename one.")
