"""CSV and its relatives with other separators."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.files import write_atomically
from pytest_vlmguard.core.tables.records import Candidate, Record, find_header, under_header
from pytest_vlmguard.core.tables.table import Stream, column_name

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"
# Earlier apostrophes are part of the pattern, so that adding one can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*(?:[=+@\uff1d\uff0b\uff0d\uff20]|-(?![\d.]+\Z)))")
_THOUSANDS = re.compile(r"\d{3}[\s?!]")


class Delimited:
    """A text that is read as separated cells, from its header on."""

    def __init__(self, path: Path, text: str, expect: Collection[str]) -> None:
        self._path = path
        self._utf8 = text.encode()  # `StringIO` would take four bytes a character.
        self.delimiter, self.header = self._find_layout(expect)

    def stream(self, prose: Collection[str]) -> Stream:
        """`prose` names the columns that hold sentences, in which a comma may lack its quotes."""
        advice = (
            "Give it one cell for each, and put double quotes around text that holds "
            f"{self.delimiter!r} or a line break."
        )
        return under_header(self._path, self._records(prose), "line", advice)

    def _find_layout(self, expect: Collection[str]) -> tuple[str, Candidate]:
        found = {mark: find_header(self._skim(mark), expect) for mark in _DELIMITERS}

        def rank(mark: str) -> tuple[bool, bool, int, int, int]:
            # The wrong separator sees into quoted cells, but only below the true header.
            number, known, width, _ = found[mark]
            return known > 0, width > 1, -number, known, width

        delimiter = max(_DELIMITERS, key=rank)
        header = found[delimiter]
        line = next(islice(self._lines(), header.number - 1, None), "")
        # One column has no separator, so its commas are text.
        return delimiter if delimiter in line else _NO_DELIMITER, header

    def _skim(self, delimiter: str) -> Iterator[Record]:
        """Records by a separator that may be the wrong one, so nothing is refused."""
        reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=True)
        number = 1
        for cells in self._of_any_length(reader):
            yield number, [cell for cell in cells if cell.strip(_DELIMITERS)]
            number = reader.line_num + 1

    def _records(self, prose: Collection[str]) -> Iterator[Record]:
        sentences: list[int] | None = None
        for number, cells, source in self._parse():
            if sentences is None:
                is_tight = self.delimiter == "," and ", " not in source
                names = map(column_name, cells[:-1] if is_tight else ())
                sentences = [place for place, name in enumerate(names) if name in prose]
            elif sentences and any(_is_split(cells[n : n + 2], source) for n in sentences):
                raise UsageError(
                    f"{self._path}, line {number}: a comma may be part of the text or may end its "
                    "cell. Put double quotes around the whole of the text."
                )
            if '"' in source or "'" in source:
                yield number, [_read_cell(cell, source) for cell in cells]
            else:
                yield number, list(map(str.strip, cells))

    def _parse(self) -> Iterator[tuple[int, list[str], str]]:
        """Each record from the header on: its first line's number, its cells and its own text."""
        number = self.header.number
        lines, again = (islice(self._lines(), number - 1, None) for _ in range(2))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in self._of_any_length(reader):
                following = self.header.number + reader.line_num
                yield number, cells, "".join(islice(again, following - number))
                number = following
        except csv.Error:
            raise UsageError(
                f"{self._path}, line {number}: a cell opens with a double quote and does not end "
                'with one. Quote the whole cell, and write each " inside it as "".'
            ) from None

    def _of_any_length(self, reader: Iterator[list[str]]) -> Iterator[list[str]]:
        """The limit on a cell is the whole process's, so it is lifted only while one is read."""
        longest = len(self._utf8) + 1
        while True:
            usual = csv.field_size_limit(longest)
            try:
                cells = next(reader, None)
            finally:
                csv.field_size_limit(usual)
            if cells is None:
                return
            yield cells

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._utf8), encoding="utf-8", newline="")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write a CSV whose text stays text in a spreadsheet, and that `read_table` reads back."""
    lines = (",".join(_written(str(cell)) for cell in row) + "\n" for row in (columns, *rows))
    write_atomically(path, "".join(lines))


def _is_split(pair: list[str], source: str) -> bool:
    """Whether two unquoted cells read as one sentence, in a row that pads no earlier comma."""
    if len(pair) < 2 or not all(pair):
        return False
    text, rest = pair
    if text[-1].isdigit() and _THOUSANDS.match(rest):
        return f"{text},{rest}" in source
    is_padded = rest != rest.rstrip() or f", {text}" in source
    return f"{text}, {rest}" in source and not is_padded


def _read_cell(cell: str, source: str) -> str:
    if cell != cell.strip() and _quoted(cell) not in source:
        cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _written(cell: str) -> str:
    if _FORMULA.match(cell):
        cell = f"'{cell}"
    # Some spreadsheets split at semicolons and tabs too, which could start a formula mid-cell.
    return _quoted(cell) if re.search(r'[,;\t"\r\n]|^\s|\s$', cell) else cell


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
