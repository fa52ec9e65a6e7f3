"""The answers that an unfinished frontier has paid for, from which it can be resumed."""

from pathlib import Path
from typing import TypeVar

import msgspec

from pytest_vlmguard.core import Cost, UsageError
from pytest_vlmguard.core.usage import add
from pytest_vlmguard.store.documents import encode

Value = TypeVar("Value")


class _Line(msgspec.Struct):
    key: str
    cost: Cost
    value: msgspec.Raw


class CallLog:
    """A `CallStore` in one file, with a line for each call."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[str, _Line] = {}

    def resume(self, spent: Cost) -> None:
        """Take in the earlier calls, and add their cost to `spent`."""
        if not self._path.exists():
            return
        content = self._path.read_bytes()
        whole = content[: content.rfind(b"\n") + 1]  # A kill can leave half a line.
        try:
            self._lines = {
                line.key: line for line in msgspec.json.Decoder(_Line).decode_lines(whole)
            }
        except msgspec.DecodeError:
            raise UsageError(f"{self._path} is damaged. Measure the frontier again.") from None
        with self._path.open("r+b") as file:
            file.truncate(len(whole))
        for line in self._lines.values():
            for role, usage in line.cost.items():
                add(spent, role, usage)

    def load(self, key: str, kind: type[Value]) -> tuple[Value, Cost] | None:
        line = self._lines.get(key)
        return (msgspec.json.decode(line.value, type=kind), line.cost) if line else None

    def save(self, key: str, value: object, cost: Cost) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab") as file:
            line = _Line(key, cost, msgspec.Raw(encode(value)))
            file.write(msgspec.json.encode(line) + b"\n")

    def delete(self) -> None:
        if self._path.exists():
            self._path.unlink()
            self._path.parent.rmdir()
