"""What people type in an editor: a Markdown table, or a list with an entry on each line."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.tables.records import NumberedCells, under_header
from pytest_vlmguard.core.tables.table import Header, Stream

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_RULE = re.compile(r"[\s|:]*-[\s|:-]*")
_BAR = re.compile(r"(?<!\\)\|")
_BULLET = re.compile(r"(?:[-*\u2022]|\d+[.)])\s+")


def has_rule_under(text: str, number: int) -> bool:
    """Whether the line of that number has Markdown's row of dashes under it."""
    return bool(_RULE.fullmatch(next(islice(_lines(text), number, None), "")))


def has_table(text: str) -> bool:
    return any("|" in line and _RULE.fullmatch(line) for line in _lines(text))


def read_markdown(path: Path, text: str, header_line: int = 1) -> Stream:
    advice = r"Give it one cell for each, and write a bar in the text as \|."
    return under_header(path, _markdown_records(path, text, header_line), "line", advice)


def read_list(path: Path, text: str, column: str) -> Stream:
    """One column, with a row for each line. Bullets or numbers that all have are dropped."""
    has_bullets = all(_BULLET.match(line) for line in _lines(text) if line)
    rows = (
        (number, {column: _BULLET.sub("", line, count=1) if has_bullets else line})
        for number, line in enumerate(_lines(text), 1)
        if line
    )
    return Header(path, [column]), rows


def _markdown_records(path: Path, text: str, header_line: int) -> Iterator[NumberedCells]:
    """The rows of that table and of any later one like it, without the prose between them."""
    header: list[str] = []
    in_table = False
    pairs = islice(pairwise(_lines(text + "\n")), header_line - 1, None)
    for number, (line, following) in enumerate(pairs, header_line):
        if not in_table and "|" in line and _RULE.fullmatch(following):
            names = [cell.strip("*_`") for cell in _cells(line)]
            if header and names != header:
                raise UsageError(
                    f"{path}, line {number}: a second table has other columns. Keep one table "
                    "in a file."
                )
            header, in_table = names, True
            yield number, names
        elif line.startswith("|") or (in_table and "|" in line):
            in_table = True
            if not _RULE.fullmatch(line):
                yield number, _cells(line)
        else:
            in_table = False


def _cells(line: str) -> list[str]:
    cells = _BAR.split(re.sub(r"^\||(?<!\\)\|$", "", line))
    texts = (re.sub(r"<br ?/?>", "\n", cell.replace("\\|", "|")).strip() for cell in cells)
    return [re.sub(r"\A`([^`]*)`\Z", r"\1", text) for text in texts]


def _lines(text: str) -> Iterator[str]:
    return (match[1].strip() for match in _LINE.finditer(text))
