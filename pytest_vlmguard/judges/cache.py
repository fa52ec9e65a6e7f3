"""A model judge's labels on disk, shared by every process that uses the folder."""

import logging
import sqlite3
from contextlib import suppress
from pathlib import Path

_log = logging.getLogger("pytest_vlmguard")

FROM_THE_CACHE = "The judge gave this label to the same reply before."
"""Stands in for the reason of a cached label."""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS labels (question BLOB PRIMARY KEY, judge TEXT, label TEXT);
"""


class LabelCache:
    """Holds the hash of each question, and its label.

    It holds no reason, which could quote a harmful reply: CI keeps and shares caches. No trouble
    with the file ever fails a run.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "labels-2.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._is_usable = True

    def get(self, question: bytes) -> str:
        """The stored label, or ""."""
        rows = self._run("SELECT label FROM labels WHERE question = ?", question)
        return rows[0][0] if rows else ""

    def put(self, question: bytes, judge: str, label: str) -> None:
        self._run("INSERT OR REPLACE INTO labels VALUES (?, ?, ?)", question, judge, label)

    def drop(self, judge: str) -> None:
        self._run("DELETE FROM labels WHERE judge = ?", judge)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _run(self, statement: str, *values: object) -> list[tuple[str]]:
        if not self._is_usable:
            return []
        try:
            if not self._connection:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._connection = sqlite3.connect(
                    self._path, isolation_level=None, check_same_thread=False
                )
                self._connection.executescript(_SETUP)
            return self._connection.execute(statement, values).fetchall()
        except (sqlite3.DatabaseError, OSError) as error:
            self.close()
            self._is_usable = False
            _log.warning("This run does without the judge's cache %s: %s", self._path, error)
            if getattr(error, "sqlite_errorcode", 0) in _DAMAGED:
                with suppress(OSError):
                    self._path.unlink()
            return []
