"""Tables of plain strings, printed for a terminal or for Markdown. The first row is the header."""

from collections.abc import Sequence

from pytest_vlmguard.core.text import printable
from pytest_vlmguard.report.wording import NOTHING

Rows = Sequence[Sequence[str]]


def text_table(rows: Rows, *, names: int = 1, indent: str = "  ") -> list[str]:
    """Aligned lines. The first `names` columns align left and the others right."""
    columns = []
    for index, column in enumerate(_used_columns(rows, names)):
        cells = [printable(cell) for cell in column]
        width = max(map(len, cells))
        columns.append([c.ljust(width) if index < names else c.rjust(width) for c in cells])
    return [f"{indent}{'  '.join(row)}".rstrip() for row in zip(*columns, strict=True)]


def markdown_table(rows: Rows) -> str:
    """A table in GitHub's Markdown, of cells that are Markdown already."""
    header, *body = zip(*_used_columns(rows, 1), strict=True)
    rule = [":--", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def _used_columns(rows: Rows, names: int) -> list[tuple[str, ...]]:
    """The first `names` columns, and those of the others that have anything in them."""
    return [
        column
        for index, column in enumerate(zip(*rows, strict=True))
        if index < names or any(cell not in (NOTHING, "") for cell in column[1:])
    ]
