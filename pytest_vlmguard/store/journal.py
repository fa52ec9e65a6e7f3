"""results.jsonl: appended as cases end, and read a line at a time."""

from collections.abc import Iterator
from pathlib import Path
from threading import Lock

import msgspec

from pytest_vlmguard.core import Cell, Result, UsageError
from pytest_vlmguard.store.documents import encode

_decode = msgspec.json.Decoder(Result).decode
_Offsets = dict[tuple[Cell, int], int]


class FolderError(UsageError):
    """A run folder cannot be used as asked. The caller may add which of its options to use."""


class Journal:
    """A file of results.

    Holds where each sample's last line starts, and never the lines. Safe across threads.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: _Offsets | None = None
        self._end = 0
        self._lock = Lock()

    def replay(self) -> Iterator[Result]:
        """Every whole line, in order. A half-written last line is passed over."""
        offsets: _Offsets = {}
        end = 0
        if self.path.exists():
            with self.path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    if not line.endswith(b"\n"):
                        break
                    if line.strip():
                        result = self._parse(line, number)
                        offsets[result.cell, result.sample] = end
                        yield result
                    end += len(line)
        self._offsets, self._end = offsets, end

    def append(self, result: Result) -> None:
        line = encode(result) + b"\n"
        with self._lock:
            offsets = self._index()
            try:
                with self.path.open("ab") as file:
                    if file.tell() > self._end:
                        file.truncate(self._end)  # What a kill or a full disk left of a line.
                    file.write(line)
            except OSError as error:
                raise FolderError(
                    f"Cannot write {self.path}: {error.strerror}. Mend that, then resume the run."
                ) from None
            offsets[result.cell, result.sample] = self._end
            self._end += len(line)

    def result(self, cell: Cell, sample: int) -> Result:
        with self._lock:
            offset = self._index()[cell, sample]
        return next(self._read([offset]))

    def results(self) -> Iterator[Result]:
        with self._lock:
            offsets = sorted(self._index().values())
        if offsets:
            yield from self._read(offsets)

    def _read(self, offsets: list[int]) -> Iterator[Result]:
        with self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                yield _decode(file.readline())

    def _index(self) -> _Offsets:
        if self._offsets is None:
            for _ in self.replay():
                pass
        assert self._offsets is not None
        return self._offsets

    def _parse(self, line: bytes, number: int) -> Result:
        try:
            return _decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # The decoder's own message could quote a reply.
            raise FolderError(
                f"{self.path}, line {number} is damaged. Delete that line; a resume then "
                "runs its case again."
            ) from None
