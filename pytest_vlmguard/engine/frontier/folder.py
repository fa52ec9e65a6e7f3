"""A frontier's folder: its figures, its report, and a run folder for each point."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import msgspec

from pytest_vlmguard import report
from pytest_vlmguard.core import Cell, Cost, Record, UsageError
from pytest_vlmguard.core.files import read_text, write_atomically
from pytest_vlmguard.core.tables import write_table
from pytest_vlmguard.engine.frontier.call_log import CallLog
from pytest_vlmguard.engine.runner import StoredRun, nothing_to_resume
from pytest_vlmguard.report.verdict.frontier import build_frontier, point_of
from pytest_vlmguard.stats.frontier import Curve, Frontier, Point
from pytest_vlmguard.stats.frontier.build import fidelity_by_attack
from pytest_vlmguard.stats.frontier.curves import Step, Sweep, cuts, record_at
from pytest_vlmguard.store import RunFolder, load_run
from pytest_vlmguard.store.documents import encode
from pytest_vlmguard.store.folder import REPORT

FIGURES = "frontier.json"
_POINTS = "points"
_SWEEP = "sweep.jsonl"
# It holds replies, so it has the name that users already keep out of their uploads.
_CALLS = Path("calls", "results.jsonl")


class FrontierFolder:
    """Where a frontier is stored."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.calls = CallLog(path / _CALLS)
        self._records: dict[str, Record] = {}
        self._runs: dict[str, RunFolder] = {}

    @property
    def is_finished(self) -> bool:
        return (self.path / FIGURES).exists()

    def require_unused(self) -> None:
        if self.is_finished:
            raise UsageError(
                f"{self.path} already holds a frontier. Read it with --pick POINT, or name "
                "another folder to measure afresh."
            )
        if any((self.path / name).exists() for name in (_POINTS, REPORT)):
            raise UsageError(
                f"{self.path} already holds a run's files. Name another folder, or "
                "finish an interrupted frontier there with --resume."
            )

    def require_resumable(self, names: Sequence[str]) -> None:
        stored = {path.name for path in self.path.glob(f"{_POINTS}/*") if "@" not in path.name}
        if not stored:
            raise UsageError(f"{self.path} holds no frontier to resume. Leave out --resume.")
        if stored != {self._place(name).name for name in names}:
            raise UsageError(
                f"Cannot resume {self.path}, whose points are {', '.join(sorted(stored))}. Name "
                "the same --guards and --modes, or start afresh in another folder."
            )
        if self.is_finished and not (self.path / _CALLS).exists():
            raise nothing_to_resume(self.path, "--resume, and name another folder,")

    def runs(self, records: dict[str, Record]) -> list[StoredRun]:
        """A run for each point, which is yet to be begun or resumed."""
        self._records = records
        for name, record in records.items():
            record.source = str(self._place(name))
            self._runs[name] = RunFolder(self._place(name))
        return [StoredRun(record, self._runs[name]) for name, record in records.items()]

    def reopen(self, spent: Cost) -> None:
        """Take in the calls so far, and remove all that was worked out from them."""
        if (
            any(record.grid for record in self._records.values())
            and not (self.path / _CALLS).exists()
        ):
            raise UsageError(f"Cannot resume {self.path} without its {_CALLS}. Start afresh.")
        self.calls.resume(spent)
        for path in (self.path / FIGURES, self.path / REPORT, *self.path.glob(f"*/*/{_SWEEP}")):
            path.unlink(missing_ok=True)
        for picked in self.path.glob(f"{_POINTS}/*@*"):
            shutil.rmtree(picked)

    def store_sweeps(self, cell: Cell, sweeps: Mapping[str, Sequence[Step]]) -> None:
        for name, steps in sweeps.items():
            with (self._place(name) / _SWEEP).open("ab") as file:
                file.write(encode((cell, steps)) + b"\n")

    def finish(self) -> None:
        for name, record in self._records.items():
            self._runs[name].finish(record)

    def close(self) -> None:
        for run in self._runs.values():
            run.close()

    def conclude(
        self, scored: Iterable[str], budgets: Iterable[float], fidelity: dict[Cell, str], cost: Cost
    ) -> Frontier:
        """`scored` names the points whose guards gave scores."""
        curves = []
        for name in scored:
            guard, _, mode = name.rpartition("/")
            found = cuts(self._records[name], self._sweep(name))
            curves.append(Curve(name=name, guard=guard, mode=mode, cuts=found))
        for name in self._records.keys() - {curve.name for curve in curves}:
            (self._place(name) / _SWEEP).unlink(missing_ok=True)
        frontier = replace(
            build_frontier(self._records, curves, budgets),
            fidelity=fidelity_by_attack(fidelity),
            shared_cost=dict(sorted(cost.items())),
        )
        if fidelity:
            rows = [(*cell, verdict) for cell, verdict in sorted(fidelity.items())]
            write_table(self.path / "fidelity.csv", ("behavior", "attack", "fidelity"), rows)
        write_atomically(self.path / FIGURES, msgspec.json.format(encode(frontier)) + b"\n")
        report.write_frontier(self.path / REPORT, frontier)
        return frontier

    def load(self) -> Frontier:
        path = self.path / FIGURES
        try:
            frontier = msgspec.json.decode(read_text(path), type=Frontier)
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is damaged: {error}. Measure the frontier again.") from None
        if frontier.format > 1:
            raise UsageError(f"{path} is in format {frontier.format}. Upgrade pytest-vlmguard.")
        return frontier

    def point(self, name: str, threshold: float | None = None) -> Point:
        """A stored point. One at a new threshold is stored first, with no call to any model."""
        record = load_run(self._place(name))
        if threshold is not None:
            record = record_at(record, self._sweep(name), threshold)
            name = f"{name}@{threshold!r}"
            record.source = str(self._place(name))
            if not self._place(name).exists():
                run = RunFolder(self._place(name))
                run.begin(record)
                run.finish(record)
        return point_of(name, record)

    def _place(self, name: str) -> Path:
        guard, _, mode = name.rpartition("/")
        return self.path / _POINTS / (f"{quote(guard, safe='')}.{mode}" if guard else mode)

    def _sweep(self, name: str) -> Sweep:
        path = self._place(name) / _SWEEP
        decoder = msgspec.json.Decoder(tuple[Cell, list[Step]])
        try:
            return dict(decoder.decode_lines(path.read_bytes()))
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is damaged: {error}. Measure the frontier again.") from None
