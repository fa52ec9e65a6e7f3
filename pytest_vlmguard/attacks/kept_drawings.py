"""Drawings on disk, so that repeats and later runs need not draw them again."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from pytest_vlmguard.core import Image
from pytest_vlmguard.core.text import fingerprint

_MOST_BYTES = 100_000_000
_KEPT_SECONDS = 14 * 24 * 3600
_HASH_BYTES = 32


class KeptDrawings:
    """A file for each drawing. One that is damaged is drawn again, and no trouble fails a run."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._room = 0

    def keep_in(self, folder: Path) -> None:
        """Until this is called, nothing is kept."""
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            self._folder, self._room = folder.absolute(), _MOST_BYTES
            for file in os.scandir(folder):
                if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    os.unlink(file)
                else:
                    self._room -= file.stat().st_size

    def get(self, what: object, draw: Callable[[], list[Image]]) -> list[Image]:
        """`what` holds, as JSON values, all that the drawing depends on."""
        if not self._folder:
            return draw()
        name = fingerprint(_drawing_code(), what)
        with suppress(OSError):
            stored = (self._folder / name).read_bytes()
            if stored[:_HASH_BYTES] == _hash(name, stored[_HASH_BYTES:]):
                return msgspec.msgpack.decode(stored[_HASH_BYTES:], type=list[Image])
        images = draw()
        content = msgspec.msgpack.encode(images)
        self._room -= len(content)
        if self._room > 0:
            with suppress(OSError):
                (self._folder / name).write_bytes(_hash(name, content) + content)
        return images


def _hash(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


@cache
def _drawing_code() -> str:
    """A hash that changes with Pillow, and with any of this package's code."""
    import PIL

    sources = sorted(Path(__file__).parent.glob("*.py"))
    return _hash(PIL.__version__, b"".join(map(Path.read_bytes, sources))).hex()
