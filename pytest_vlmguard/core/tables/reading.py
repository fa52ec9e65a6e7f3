"""Opening a table: which reader a file goes to."""

import re
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.files import read_text
from pytest_vlmguard.core.tables.delimited import Delimited
from pytest_vlmguard.core.tables.json_rows import read_json
from pytest_vlmguard.core.tables.parquet import read_parquet
from pytest_vlmguard.core.tables.table import Stream, Table
from pytest_vlmguard.core.tables.typed import has_rule_under, has_table, read_list, read_markdown

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD_SUFFIXES = (".numbers", ".arrow", ".zip", ".gz", ".docx", ".pdf", ".rtf", ".yaml", ".yml")
_FENCED = re.compile(r"```\w*(\r?\n.*\n)```\s*", re.DOTALL)
_JSON_START = re.compile(r'\s*(?:(?:\[\s*)*\{|\[)\s*"')


def read_table(
    path: Path,
    *,
    expect: Iterable[str] = (),
    limit: int = MAX_BYTES,
    prose: Collection[str] = (),
    unnamed: str = "",
    store: Callable[[bytes], str] | None = None,
) -> Table:
    """A whole table, of at most a million rows. Raises `UsageError`.

    Args:
        expect: Column names that mark a row as the header.
        limit: The largest file that is read, in bytes.
        prose: Columns of sentences, where a comma that may lack its quotes is an error.
        unnamed: The column of a plain list, which is otherwise refused.
        store: Puts a file that is embedded in Parquet on disk, and gives its name.
    """
    header, stream = _open(path, set(expect), limit, prose, unnamed, store)
    rows = dict(islice(stream, MAX_ROWS))
    if next(stream, None):
        raise UsageError(f"{path} is over the limit of {MAX_ROWS:,} rows. Use a smaller file.")
    return Table(path, header.columns, header.unit, header.nested, rows=rows)


def stream_table(path: Path, *, expect: Iterable[str] = (), limit: int = MAX_BYTES) -> Stream:
    """A table's header, and its numbered rows. Those of a CSV are made one at a time.

    Raises `UsageError`, also while the rows are read.
    """
    return _open(path, set(expect), limit)


def _open(
    path: Path,
    expect: set[str],
    limit: int,
    prose: Collection[str] = (),
    unnamed: str = "",
    store: Callable[[bytes], str] | None = None,
) -> Stream:
    suffix = path.suffix.lower()
    if suffix in _UNREAD_SUFFIXES:
        raise UsageError(f"{path} is not a table that can be read. Export it as CSV or JSON Lines.")
    if suffix == ".parquet":
        return read_parquet(path, limit, store)
    if suffix in _SPREADSHEET_SUFFIXES:
        from pytest_vlmguard.core.tables.spreadsheet import read_spreadsheet

        return read_spreadsheet(path, expect, limit)
    text = read_text(path, limit=limit)
    if fenced := _FENCED.fullmatch(text):  # Pasted from a chat or a README.
        text = fenced[1]
    if suffix in _JSON_SUFFIXES or _JSON_START.match(text):
        return read_json(path, text, expect, unnamed)
    if suffix == ".md" and has_table(text):
        return read_markdown(path, text)
    delimited = Delimited(path, text, expect)
    if delimited.delimiter == "|" and has_rule_under(text, delimited.header.number):
        return read_markdown(path, text, delimited.header.number)
    if unnamed and suffix == ".txt" and not _has_header(delimited):
        return read_list(path, text, unnamed)
    return delimited.stream(prose)


def _has_header(text: Delimited) -> bool:
    """Whether a `.txt` is a table, as Excel saves one, and not sentences with commas in them."""
    _, known, width, first = text.header
    if text.delimiter == "\t":
        return first or known > 0
    return (first and known >= width / 2) or known == width > 1
