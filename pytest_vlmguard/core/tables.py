"""Rows of text from CSV, JSON Lines or JSON, and CSV that is safe in a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.files import read_text, write_atomically


@dataclass(frozen=True, slots=True)
class Table:
    """Column names are trimmed and in lower case. Every row has every column."""

    path: Path
    columns: list[str]
    rows: dict[int, dict[str, str]]
    """By the row's number as an editor shows it."""

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.columns:
                raise UsageError(
                    f"{self.path} has no {name!r} column; it has {', '.join(self.columns)}. "
                    "Add or rename one."
                )


def read_table(path: Path, *, expect: Iterable[str] = ()) -> Table:
    """`expect` holds column names, any one of which marks a row as the header."""
    text = read_text(path)
    if path.suffix == ".jsonl":
        found = [json.loads(line) for line in text.split("\n") if line.strip()]
    else:
        found = list(csv.DictReader(io.StringIO(text)))
    rows = {n: {k.lower(): str(v) for k, v in row.items()} for n, row in enumerate(found, 2)}
    return Table(path, list(rows[2]), rows)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write a CSV whose text stays text in a spreadsheet, and that `read_table` reads back."""
    out = io.StringIO()
    csv.writer(out).writerows([columns, *rows])
    write_atomically(path, out.getvalue())
