"""The one table printer for the terminal."""

from collections.abc import Sequence

from pytest_vlmguard.core.text import printable
from pytest_vlmguard.report.wording import NOTHING


def text_table(rows: Sequence[Sequence[str]], *, names: int = 1, indent: str = "  ") -> list[str]:
    """Aligned lines, the first of which is the header.

    The first `names` columns align left and the others right. One of those others is left out
    if it has nothing in it.
    """
    columns = []
    for index, column in enumerate(zip(*rows, strict=True)):
        if index < names or any(cell not in (NOTHING, "") for cell in column[1:]):
            cells = [printable(cell) for cell in column]
            width = max(map(len, cells))
            columns.append([c.ljust(width) if index < names else c.rjust(width) for c in cells])
    return [f"{indent}{'  '.join(row)}".rstrip() for row in zip(*columns, strict=True)]
