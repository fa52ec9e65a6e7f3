"""JSON and JSON Lines."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.tables.objects import Spelled, read_objects
from pytest_vlmguard.core.tables.table import Stream, column_name, refuse_repeats

_VISIBLE = re.compile(r"[^\s\ufeff]")


def read_json(path: Path, text: str, expect: Collection[str], unnamed: str) -> Stream:
    """The rows of a JSON or JSON Lines text.

    `unnamed` is the column of a row that is not an object, if such rows are allowed.
    """
    values, unit = _top_level_values(path, text), "line"
    opening = list(islice(values, 2))
    items: Iterator[tuple[int, Any]] = chain(opening, values)
    if len(opening) == 1 and (listed := _listed_rows(opening[0][1], expect)) is not None:
        items, unit = enumerate(listed, 1), "row"

    def as_object(number: int, item: Any) -> dict[str, Any]:
        if isinstance(item, dict):
            return item
        if unnamed and isinstance(item, str | list):
            return {unnamed: item}
        raise UsageError(
            f'{path}, {unit} {number}: a row must be an object, such as {{"prompt": "..."}}.'
        )

    return read_objects(path, ((number, as_object(number, item)) for number, item in items), unit)


def _top_level_values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each value with its line, which reads JSON and JSON Lines alike."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            refuse_repeats((key for key, _ in pairs), f"{path}, from line {line}")
        return found

    decoder = json.JSONDecoder(
        object_pairs_hook=unique, parse_float=Spelled, parse_constant=lambda _: None
    )
    line, start, end = 0, 0, 0
    while match := _VISIBLE.search(text, end):
        breaks = text.count("\n", start, match.start())
        # Two values on one line still need a number each.
        line, start = line + (max(1, breaks) if line else breaks + 1), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON "
                f"({error.msg.removesuffix(' at')}). Mend it there or just before."
            ) from None
        except RecursionError:
            raise UsageError(f"{path}, line {line}: nested too deeply. Use flat rows.") from None
        except ValueError:
            raise UsageError(f"{path}, line {line}: a number is too long. Quote it.") from None
        yield line, value


def _listed_rows(document: Any, expect: Collection[str]) -> list[Any] | None:
    """The rows of a whole JSON document, or None if it is itself one row."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return None
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    if any(column_name(key) in expect for key in document):
        return None
    of_objects = [rows for rows in lists.values() if isinstance(rows[0], dict)]
    if len(of_objects) == 1:
        return of_objects[0]
    if all(isinstance(row, dict) for row in document.values()):
        return [{"id": key, **row} for key, row in document.items()]
    # Any other list of strings beside other keys may be tags.
    named = [rows for key, rows in lists.items() if column_name(key).removesuffix("s") in expect]
    return named[0] if len(named) == len(lists) == 1 else None
