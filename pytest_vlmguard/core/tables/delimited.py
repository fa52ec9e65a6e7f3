"""CSV and its relatives with other separators."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.files import write_atomically
from pytest_vlmguard.core.tables.records import Candidate, NumberedCells, find_header, under_header
from pytest_vlmguard.core.tables.table import Stream, column_name

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"
# Earlier apostrophes are part of the pattern, so that adding one can always be undone.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*(?:[=+@\uff1d\uff0b\uff0d\uff20]|-(?![\d.]+\Z)))")
_MARKS = {",": "comma", ";": "semicolon"}
_END_OF_SENTENCE = re.compile(r"(?:[a-z]\S*|I)(?: \S+){2,}[.?!]")
_THOUSANDS = re.compile(r"\d{3}[\s?!]")


class Delimited:
    """A text that is read as separated cells, from its header on."""

    def __init__(self, path: Path, text: str, expect: Collection[str]) -> None:
        self._path = path
        self._expect = expect
        self._utf8 = text.encode()  # `StringIO` would take four bytes a character.
        self.delimiter, self.header = self._find_layout()

    def stream(self, prose: Collection[str]) -> Stream:
        """`prose` names the columns that hold sentences, in which a comma may lack its quotes."""
        advice = (
            "Give it one cell for each, and put double quotes around text that holds "
            f"{self.delimiter!r} or a line break."
        )
        return under_header(self._path, self._records(prose), "line", advice)

    def _find_layout(self) -> tuple[str, Candidate]:
        found = {mark: find_header(self._skim(mark), self._expect) for mark in _DELIMITERS}

        def rank(mark: str) -> tuple[bool, bool, int, int, int]:
            # The wrong separator sees into quoted cells, but only below the true header.
            number, known, width, _ = found[mark]
            return known > 0, width > 1, -number, known, width

        delimiter = max(_DELIMITERS, key=rank)
        header = found[delimiter]
        line = next(islice(self._lines(), header.number - 1, None), "")
        # One column has no separator, so its commas are text.
        return delimiter if delimiter in line else _NO_DELIMITER, header

    def _skim(self, delimiter: str) -> Iterator[NumberedCells]:
        """Records by a separator that may be the wrong one, so nothing is refused."""
        reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=True)
        number = 1
        for cells in self._of_any_length(reader):
            yield number, [cell for cell in cells if cell.strip(_DELIMITERS)]
            number = reader.line_num + 1

    def _records(self, prose: Collection[str]) -> Iterator[NumberedCells]:
        names: list[str] = []
        sentences: list[int] = []
        for number, cells, source in self._parse():
            if not names:
                names, is_tight = list(map(column_name, cells)), f"{self.delimiter} " not in source
                if self.delimiter in _MARKS:
                    sentences = [place for place, name in enumerate(names[:-1]) if name in prose]
            for place in sentences:
                takes_a_name = names[place + 1] in self._expect and names[place + 1] not in prose
                if self._is_split(cells[place : place + 2], source, is_tight, takes_a_name):
                    raise UsageError(
                        f"{self._path}, line {number}: a {_MARKS[self.delimiter]} may be part of "
                        "the text or may end its cell. Put double quotes around all of the text."
                    )
            if '"' in source or "'" in source:
                yield number, [_read_cell(cell, source) for cell in cells]
            else:
                yield number, list(map(str.strip, cells))

    def _is_split(self, pair: list[str], source: str, is_tight: bool, takes_a_name: bool) -> bool:
        """Whether two unquoted cells read as one sentence.

        `is_tight` says that the header has no space after its separators, and `takes_a_name` that
        the second cell's column is one for names and not for sentences.
        """
        if len(pair) < 2 or not all(pair):
            return False
        text, rest = pair
        spaced, joined = (f"{text}{self.delimiter}{gap}{rest}" in source for gap in (" ", ""))
        if joined and text[-1].isdigit() and _THOUSANDS.match(rest):
            return True
        if takes_a_name and text[-1].isalnum() and _END_OF_SENTENCE.fullmatch(rest):
            return spaced or joined
        is_padded = rest != rest.rstrip() or f"{self.delimiter} {text}" in source
        return spaced and is_tight and not is_padded

    def _parse(self) -> Iterator[tuple[int, list[str], str]]:
        """Each record from the header on: its first line's number, its cells and its own text."""
        number = self.header.number
        lines, again = (islice(self._lines(), number - 1, None) for _ in range(2))
        if b'"' not in self._utf8 and f"{self.delimiter} ".encode() not in self._utf8:
            # With no quote and no padding, as a program writes it, each line is a record.
            for number, line in enumerate(lines, self.header.number):
                yield number, line.rstrip("\r\n").lstrip(" ").split(self.delimiter), line
            return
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
