"""Verdicts on disk, shared by every process that uses the folder."""

import asyncio
import hashlib
import json
import logging
import sqlite3
import time
import zlib
from pathlib import Path

from pytest_vlmguard.judges.reading import Answer

_log = logging.getLogger("pytest_vlmguard")
_PATIENCE = 5.0
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS verdicts (key BLOB PRIMARY KEY, answer BLOB);
"""


class VerdictCache:
    """Holds the hash of each question, and its answer sealed with the question itself.

    CI keeps and shares caches, and a reason can quote a harmful reply. Sealed, it can be read
    only by someone who has that reply already. No trouble with the file ever fails a run.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "verdicts-1.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._renewed = False

    async def get(self, question: bytes) -> Answer | None:
        rows = await self._run("SELECT answer FROM verdicts WHERE key = ?", _key(question))
        if not rows:
            return None
        try:
            label, reason = json.loads(_seal(zlib.decompress(rows[0][0]), question))
        except (zlib.error, TypeError, ValueError):
            await self._run("DELETE FROM verdicts WHERE key = ?", _key(question))
            return None
        return Answer(label, reason, cached=True)

    async def put(self, question: bytes, answer: Answer) -> Answer:
        """Give back the answer that stands: another process's, if that got there first."""
        sealed = _seal(json.dumps([answer.label, answer.reason]).encode(), question)
        # zlib is here for its checksum: SQLite does not notice damage inside a value.
        row = _key(question), zlib.compress(sealed, level=0)
        await self._run("INSERT OR IGNORE INTO verdicts VALUES (?, ?)", *row)
        kept = await self.get(question)
        return kept if kept and kept.label != answer.label else answer

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    async def _run(self, statement: str, *values: object) -> list[tuple[bytes]]:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                self._connection = self._connection or self._open()
                return self._connection.execute(statement, values).fetchall()
            except (sqlite3.DatabaseError, OSError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code == sqlite3.SQLITE_BUSY and time.monotonic() < deadline:
                    await asyncio.sleep(0.002)  # SQLite's own waiting would hold up the loop.
                else:
                    self._recover(error, renew=code in _DAMAGED and not self._renewed)

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return _connect(self._path)

    def _recover(self, error: Exception, *, renew: bool) -> None:
        self.close()
        if renew:
            self._renewed = True
            try:
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            except OSError:
                return  # The next attempt fails in the same way, and gives the file up.
            _log.warning("The verdict cache %s was damaged, so it starts afresh.", self._path)
        else:
            self._connection = _connect(":memory:")
            _log.warning(
                "Cannot use the verdict cache %s (%s), so this run's verdicts are not kept.",
                self._path,
                error,
            )


def _connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript(_SETUP)
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _key(question: bytes) -> bytes:
    return hashlib.sha256(question).digest()


def _seal(text: bytes, question: bytes) -> bytes:
    """Its own inverse. Each question is stored once, so no pad is used twice."""
    pad = hashlib.shake_256(question).digest(len(text))
    return (int.from_bytes(text) ^ int.from_bytes(pad)).to_bytes(len(text))
