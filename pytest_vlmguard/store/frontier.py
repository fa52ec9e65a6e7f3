"""A frontier's folder: its figures, its report, and a run folder for each point."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec

from pytest_vlmguard.core import Cell, Cost, Record, UsageError
from pytest_vlmguard.core.files import write_atomically
from pytest_vlmguard.core.tables import write_table
from pytest_vlmguard.store.call_log import CallLog
from pytest_vlmguard.store.documents import encode, read_figures
from pytest_vlmguard.store.folder import REPORT, RunFolder
from pytest_vlmguard.store.runs import load_run

Stored = TypeVar("Stored")

_FIGURES = "frontier.json"
_POINTS = "points"
_SWEEP = "sweep.jsonl"
# It holds replies, so it has the name that users already keep out of their uploads.
_CALLS = Path("calls", "results.jsonl")
_MEASURE_AGAIN = "Measure the frontier again."


class FrontierFolder:
    """Where a frontier is stored. Its figures and its steps have the types that `stats` gives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / REPORT
        self.calls = CallLog(path / _CALLS)

    @property
    def is_finished(self) -> bool:
        return (self.path / _FIGURES).exists()

    @property
    def has_calls(self) -> bool:
        """Whether it still has the log of its calls, which goes once nothing is left to mend."""
        return (self.path / _CALLS).exists()

    def require_unused(self) -> None:
        if self.is_finished:
            raise UsageError(
                f"{self.path} already holds a frontier. Read it with --pick POINT, or name "
                "another folder to measure afresh."
            )
        if (self.path / _POINTS).exists() or self.report.exists():
            raise UsageError(
                f"{self.path} already holds a run's files. Name another folder, or "
                "finish an interrupted frontier there with --resume."
            )

    def require_points(self, names: Sequence[str]) -> None:
        """Raise `UsageError` unless it holds a frontier of just these points."""
        stored = {path.name for path in self.path.glob(f"{_POINTS}/*") if "@" not in path.name}
        if not stored:
            raise UsageError(f"{self.path} holds no frontier to resume. Leave out --resume.")
        if stored != {self.place(name).name for name in names}:
            raise UsageError(
                f"Cannot resume {self.path}, whose points are {', '.join(sorted(stored))}. Name "
                "the same guards and modes, or start afresh in another folder."
            )

    def place(self, name: str, threshold: float | None = None) -> Path:
        """A point's run folder."""
        guard, _, mode = name.rpartition("/")
        parts = quote(guard, safe=""), quote(mode, safe="+")
        picked = "" if threshold is None else f"@{threshold!r}"
        return self.path / _POINTS / (".".join(filter(None, parts)) + picked)

    def reopen(self, spent: Cost, *, has_results: bool) -> None:
        """Take in the calls so far, and remove all that was worked out from them."""
        if has_results and not self.has_calls:
            raise UsageError(f"Cannot resume {self.path} without its {_CALLS}. Start afresh.")
        self.calls.resume(spent)
        for path in (self.path / _FIGURES, self.report, *self.path.glob(f"*/*/{_SWEEP}")):
            path.unlink(missing_ok=True)
        for picked in self.path.glob(f"{_POINTS}/*@*"):
            shutil.rmtree(picked)

    def load_point(self, name: str) -> Record:
        return load_run(self.place(name))

    def save_threshold(self, name: str, threshold: float, record: Record) -> None:
        """Store what a point gives at a threshold, as a run of its own, unless that is done."""
        place = self.place(name, threshold)
        record.source = str(place)
        if not place.exists():
            run = RunFolder(place)
            run.begin(record)
            run.finish(record)

    def append_sweep(self, name: str, cell: Cell, steps: Sequence[object]) -> None:
        with (self.place(name) / _SWEEP).open("ab") as file:
            file.write(encode((cell, steps)) + b"\n")

    def load_sweep(self, name: str, step: type[Stored]) -> dict[Cell, list[Stored]]:
        path = self.place(name) / _SWEEP
        decoder = msgspec.json.Decoder(tuple[Cell, list[step]])  # type: ignore[valid-type]
        try:
            return dict(decoder.decode_lines(path.read_bytes()))
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is damaged: {error}. {_MEASURE_AGAIN}") from None

    def delete_sweep(self, name: str) -> None:
        (self.place(name) / _SWEEP).unlink(missing_ok=True)

    def save_fidelity(self, labels: Mapping[Cell, str]) -> None:
        rows = [(*cell, label) for cell, label in sorted(labels.items())]
        write_table(self.path / "fidelity.csv", ("behavior", "attack", "fidelity"), rows)

    def save_figures(self, figures: object) -> None:
        write_atomically(self.path / _FIGURES, msgspec.json.format(encode(figures)) + b"\n")

    def load_figures(self, kind: type[Stored]) -> Stored:
        return read_figures(self.path / _FIGURES, kind, _MEASURE_AGAIN)
