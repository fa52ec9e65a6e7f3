"""Rows from objects with named values, as JSON and Parquet hold them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.tables.table import Header, Row, Stream, column_name, refuse_repeats

_MAX_CELLS = 20_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")


class Spelled(float):
    """A number that keeps its spelling, so that an id is the same as in a CSV."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def read_objects(path: Path, objects: Iterable[tuple[int, Mapping[str, Any]]], unit: str) -> Stream:
    """Numbered objects as rows.

    Each key is a column, and so is each key of an object one level down, as `outer.inner`.
    """
    rows: dict[int, Row] = {}
    nested: set[str] = set()
    for number, item in objects:
        where = f"{path}, {unit} {number}"
        values = {column_name(key): value for key, value in item.items()}
        if len(values) < len(item):
            refuse_repeats(map(column_name, item), where)
        values |= {name: value for name, value in _inner(values) if name not in values}
        rows[number] = {name: _text(value) for name, value in values.items()}
        if _SURROGATE.search("".join((*values, *rows[number].values()))):
            raise UsageError(f"{where}: a \\u escape is half of a character. Mend or remove it.")
        nested.update(name for name, value in values.items() if isinstance(value, list | dict))
    blank = {name: "" for row in rows.values() for name in row}
    if len(blank) * len(rows) > _MAX_CELLS:
        raise UsageError(
            f"{path} has {len(rows):,} rows and {len(blank):,} different keys, which is over the "
            f"limit of {_MAX_CELLS:,} cells. Remove the keys that are not needed."
        )
    filled = ((number, blank | rows.pop(number)) for number in list(rows))
    return Header(path, list(blank), unit, frozenset(nested)), filled


def _inner(values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for outer, value in values.items():
        if isinstance(value, dict):
            yield from ((f"{outer}.{column_name(key)}", inner) for key, inner in value.items())


def _text(value: Any) -> str:
    if isinstance(value, Spelled):
        return value.spelling
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)
