"""Parquet files, as the Hugging Face hub stores data sets."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.tables.objects import read_objects
from pytest_vlmguard.core.tables.table import Stream

_ROWS_AT_ONCE = 8  # A row may hold a photograph.


def read_parquet(path: Path, limit: int, store: Callable[[bytes], str] | None) -> Stream:
    """The rows of a Parquet file.

    `store` puts an embedded file on disk and names it. `limit` is on the text that is left.
    """
    return read_objects(path, _objects(path, limit, store), "row")


def _objects(
    path: Path, limit: int, store: Callable[[bytes], str] | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    def stored(content: bytes) -> str:
        if not store:
            raise UsageError(f"{path} has embedded files. Name each by its path instead.")
        return store(content)

    def plain(value: Any) -> Any:
        match value:
            case {"bytes": content, "path": name}:  # An image, in the hub's form.
                return name if content is None else stored(content)
            case bytes():
                try:
                    return value.decode()  # Hive and Impala write text so, and no image is UTF-8.
                except UnicodeDecodeError:
                    return stored(value)
            case dict():
                # A column has one shape, so each object has the keys of all the others as nulls.
                return {key: plain(item) for key, item in value.items() if item is not None}
            case list() | tuple():
                return list(map(plain, value))
            case float() if math.isnan(value):
                return None
            case str() | int() | float() | None:
                return value
        return str(value)

    size = 0
    for number, row in enumerate(_rows(path), 1):
        values = {name: plain(value) for name, value in row.items()}
        size += sum(len(str(value)) for value in values.values())
        if size > limit:
            raise UsageError(
                f"{path} has over the limit of {limit / 1e6:g} MB of text. Use a smaller file."
            )
        yield number, values


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    try:
        from pyarrow import ArrowException, parquet, schema, string, types
    except ImportError:
        raise UsageError(
            f"{path} is a Parquet file, which needs the `parquet` extra. Run: pip install pyarrow"
        ) from None
    try:
        with (
            path.open("rb") as source,
            parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            classes = _class_names(file.schema_arrow.metadata or {})
            # Without pandas, Python has no type for a time in nanoseconds.
            times_as_text = schema(
                field.with_type(string()) if types.is_timestamp(field.type) else field
                for field in file.schema_arrow
            )
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(_ROWS_AT_ONCE, [group], use_threads=False):
                    for row in batch.cast(times_as_text).to_pylist():
                        yield row | {
                            column: names.get(row[column], row[column])
                            for column, names in classes.items()
                            if column in row
                        }
    except (ArrowException, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or is not Parquet"
        raise UsageError(f"Cannot read {path}: {cause}. Check the file.") from None


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """The hub stores a label as a number, and the labels' names beside the rows."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
