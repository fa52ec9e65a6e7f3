"""The run folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from pytest_vlmguard.core import Cell, Outcome, Record, Result, UsageError
from pytest_vlmguard.core.files import read_text
from pytest_vlmguard.store.compatibility import mismatches
from pytest_vlmguard.store.git import current_commit
from pytest_vlmguard.store.journal import FolderError, Journal
from pytest_vlmguard.store.manifest import read_manifest, write_manifest
from pytest_vlmguard.store.outcomes import read_grid, write_grid

SETUP = "setup.json"
RESULTS = "results.jsonl"
OUTCOMES = "outcomes.csv"
SUMMARY = "summary.json"
SUMMARY_MARKDOWN = "summary.md"
REPORT = "report.html"
_CONCLUSIONS = (OUTCOMES, SUMMARY, SUMMARY_MARKDOWN, REPORT)


class _Named(msgspec.Struct):
    baseline_source: str


class RunFolder:
    """A run's files.

    `begin` or `resume` claims the folder for this process, until `finish` or `close`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._home = path.absolute()  # A test may change directory while results come in.
        self._journal = Journal(self._home / RESULTS)
        self._claim = ExitStack()
        self._resumed: Record | None = None

    @property
    def has_results(self) -> bool:
        """False for a folder that was passed on without its replies."""
        return self._journal.path.is_file() and self._journal.path.stat().st_size > 0

    @property
    def baseline_named(self) -> str:
        """The baseline's path as the run's summary gives it, or "" if it named none."""
        path = self.path / SUMMARY
        try:
            return msgspec.json.decode(read_text(path), type=_Named).baseline_source
        except (UsageError, msgspec.DecodeError):
            raise FolderError(
                f"{path} is missing or damaged, so the run's baseline is not known. "
                "Name it with --baseline PATH, or pass --no-baseline."
            ) from None

    def load(self) -> Record:
        """The run's record. That of a run that never ended is rebuilt from its results."""
        record, closed = self._read_setup()
        if closed:
            record.grid = read_grid(self.path / OUTCOMES)
        else:
            for result in self._journal.replay():
                record.note(result)
            record.stopped = "its process was killed, or is still running"
        if strangers := set(record.grid) - record.planned:
            raise FolderError(
                f"{self.path} is damaged: {min(strangers).id} has an outcome but is not among the "
                f"cases that {SETUP} plans. Copy the folder again, or repeat the run."
            )
        return record

    def begin(self, record: Record) -> None:
        """Claim the folder for a new run, and date the record if it has no date yet."""
        if not record.date:
            record.date = datetime.now(UTC).isoformat(timespec="seconds")
            record.commit = current_commit(Path.cwd())
        with self._claiming():
            if self.has_results or any((self.path / name).exists() for name in _CONCLUSIONS):
                raise FolderError(
                    f"{self.path} already holds a run's files. Name another folder, delete this "
                    "one, or resume the run if it was interrupted."
                )
            if (self.path / SETUP).exists():
                self._read_setup()  # Ours may go, since no case ran. Anyone else's is refused.
            write_manifest(self.path / SETUP, record, closed=False)

    def resume(self, record: Record) -> bool:
        """Note the kept results into `record`, and say whether the earlier run had ended in full.

        Nothing is changed on disk until a result is appended or the run is finished.
        """
        if not (self.path / SETUP).is_file():
            raise FolderError(
                f"{self.path} holds no run to resume. Name its folder, or start a new run."
            )
        with self._claiming():
            earlier = self.load()
            if earlier.grid and not self.has_results:
                raise FolderError(
                    f"Cannot resume {self.path} without its {RESULTS}. Start a new run."
                )
            if earlier.flaws:
                raise FolderError(
                    f"Cannot resume {self.path}, because its results cannot be trusted. "
                    f"{' '.join(earlier.flaws.values())} Start a new run."
                )
            _refuse_changes(earlier, record)
            for result in self._journal.replay():
                record.note(result)
        record.planned |= record.grid.keys()
        record.date, record.commit = earlier.date, earlier.commit
        if earlier.cut is None:
            record.cut = None
        record.reused = sum(outcome is not Outcome.ERROR for outcome in record.grid.values())
        self._resumed = record
        return not earlier.stopped

    def reopen(self, record: Record) -> None:
        """Claim the folder of a run that has ended, to amend the results that `record` holds."""
        with self._claiming():
            self._resumed = record

    def append(self, result: Result) -> None:
        self._unfinish()
        self._journal.append(result)

    def result(self, cell: Cell, sample: int = 1) -> Result:
        """The last result of one sample of a case. KeyError if it has none."""
        return self._journal.result(cell, sample)

    def results(self) -> Iterator[Result]:
        """The last result of every sample of every case, read one at a time."""
        return self._journal.results()

    def finish(self, record: Record) -> None:
        self._unfinish()
        write_grid(self.path / OUTCOMES, record.grid)
        write_manifest(self.path / SETUP, record, closed=True)
        self.close()

    def close(self) -> None:
        self._claim.close()

    def _unfinish(self) -> None:
        """If a resumed run is killed, the earlier verdict must not be left to stand for it."""
        record, self._resumed = self._resumed, None
        if record:
            write_manifest(self._home / SETUP, record, closed=False)
            for name in _CONCLUSIONS:
                (self._home / name).unlink(missing_ok=True)

    def _read_setup(self) -> tuple[Record, bool]:
        if not (self.path / SETUP).is_file():
            raise FolderError(
                f"{self.path} is not a run folder: it has no {SETUP}. Name the folder that "
                "a run wrote, one under .vlmguard/runs/, or one under a frontier's points/."
            )
        return read_manifest(self.path / SETUP)

    @contextmanager
    def _claiming(self) -> Iterator[None]:
        """Take the lock, and keep it unless the block fails. It dies with the process."""
        from filelock import FileLock, Timeout

        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._claim.enter_context(FileLock(self._home / ".lock", timeout=0, thread_local=False))
        except Timeout:
            raise FolderError(
                f"Another run is writing to {self.path}. Wait for it, or name another folder."
            ) from None
        except OSError as error:
            raise FolderError(
                f"Cannot use {self.path} as a run folder: {error.strerror}. Name another."
            ) from None
        try:
            yield
        except BaseException:
            self.close()
            raise


def _refuse_changes(earlier: Record, record: Record) -> None:
    changes = mismatches(earlier, record)
    if earlier.scope.shard != record.scope.shard:
        was, now = (
            "/".join(map(str, run.scope.shard or ())) or "not set" for run in (earlier, record)
        )
        changes.append(f"the shard was {was} and is {now}")
    if earlier.scope.hosts != record.scope.hosts:
        changes.append("a model is served at another address")
    if changes:
        raise FolderError(
            f"Cannot resume {earlier.source}, because its results are of another setup: "
            f"{'; '.join(changes)}. Undo that, or start a new run in another folder."
        )
