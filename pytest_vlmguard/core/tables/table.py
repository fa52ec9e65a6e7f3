"""A table, whatever kind of file it came from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard.core.errors import UsageError

Row = dict[str, str]
"""Text by column, with every column. A null is "", and a list or an object is JSON."""


@dataclass(frozen=True, slots=True)
class Header:
    """A table's file and its columns, whose names are trimmed and in lower case."""

    path: Path
    columns: list[str]
    unit: str = "line"
    """What a row's number counts, from 1: the line on which it starts, or its place."""
    nested: frozenset[str] = frozenset()
    """Columns in which the file has a list or an object."""

    def require(self, *names: str) -> None:
        """Raise `UsageError` unless these are columns of plain text."""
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Table(Header):
    """A header and all of its rows, by number."""

    rows: dict[int, Row]


Stream = tuple[Header, Iterator[tuple[int, Row]]]
"""A header, and numbered rows that are made as they are asked for."""


def column_name(text: str) -> str:
    return text.replace("\ufeff", "").replace("\u200b", "").strip().lower()


def refuse_repeats(names: Iterable[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"{where}: the name {name[:40]!r} is used twice. Rename one.")
