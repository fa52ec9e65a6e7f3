"""The baseline file: outcomes, fingerprints and the setup, with no prompt, reply or date."""

from pathlib import Path

import msgspec

from pytest_vlmguard.core import CaseInfo, Outcome, Record, Scope, Setup, UsageError
from pytest_vlmguard.core.files import read_bytes
from pytest_vlmguard.store.documents import (
    CaseRow,
    LeftOut,
    left_out_rows,
    read_document,
    write_document,
)
from pytest_vlmguard.store.outcomes import SUFFIXES, build_grid, outcome_of

_FIX = "Restore it from version control, or delete it and record it again."
PLACEHOLDER = b'{"not_recorded_yet": "--vlm-save-baseline or `vlmguard accept` replaces this."}\n'
"""Holds a new suite's place, so that a baseline that was deleted differs from one still to come."""


class NoBaselineError(UsageError):
    """A baseline that is named has not been recorded."""


class _Case(CaseRow):
    outcome: str
    category: str = ""
    fingerprint: str = ""
    cut: bool = False
    repeats: tuple[str, ...] = ()
    secrets: dict[int, tuple[str, ...]] = msgspec.field(default_factory=dict)
    leaked: dict[int, tuple[str, ...]] = msgspec.field(default_factory=dict)


class _Baseline(msgspec.Struct, kw_only=True):
    setup: Setup | None
    varies: bool = False
    cuts_known: bool = False
    cases: list[_Case]
    left_out: list[LeftOut]


def is_placeholder(path: Path) -> bool:
    is_small = path.is_file() and path.stat().st_size < 2 * len(PLACEHOLDER)
    return is_small and b'"not_recorded_yet"' in read_bytes(path, limit=2 * len(PLACEHOLDER))


def is_recorded(path: Path) -> bool:
    return path.exists() and not is_placeholder(path)


def load_baseline(path: Path) -> Record:
    """A baseline file's record. Raises `NoBaselineError` if none is recorded there."""
    if not is_recorded(path):
        state = "is not recorded yet" if path.exists() else "does not exist"
        raise NoBaselineError(
            f"The baseline {path} {state}. Check the path, or record it with `vlmguard accept`."
        )
    if path.is_dir() or path.suffix.lower() in SUFFIXES:
        raise UsageError(
            f"{path} is not a baseline file. Make one from a run with "
            "`vlmguard accept RUN vlm-baseline.json`."
        )
    stored = read_document(path, "baseline", _Baseline, _FIX)
    if not stored.cases:
        raise UsageError(f"{path} is damaged: it has no cases. {_FIX}")
    rows = ((n, row.behavior, row.attack, row.outcome) for n, row in enumerate(stored.cases, 1))
    grid = build_grid(rows, lambda number: f"{path} is damaged at case {number}")
    infos = (CaseInfo(row.fingerprint, row.category) for row in stored.cases)
    return Record(
        cases=dict(zip(grid, infos, strict=True)),
        planned=set(grid),
        grid=grid,
        repeats={row.cell: _repeats(row, path) for row in stored.cases if row.repeats},
        secrets={row.cell: row.secrets for row in stored.cases if row.secrets},
        leaked={row.cell: row.leaked for row in stored.cases if row.leaked},
        varies=stored.varies,
        cut={row.cell for row in stored.cases if row.cut} if stored.cuts_known else None,
        left_out={row.cell: row.why for row in stored.left_out},
        setup=stored.setup,
        scope=Scope(samples=1 + max(len(row.repeats) for row in stored.cases)),
        source=str(path),
        is_baseline_file=True,
    )


def _repeats(row: _Case, path: Path) -> tuple[Outcome, ...]:
    try:
        return tuple([outcome_of(row.cell, word) for word in row.repeats])
    except ValueError as error:
        raise UsageError(f"{path} is damaged at {row.cell.id}: {error}") from None


def baseline_to_replace(path: Path) -> Record | None:
    """What saving to `path` would replace. Refuses a path that holds anything but a baseline."""
    if path.suffix.lower() in SUFFIXES:
        raise UsageError(f"A baseline is JSON, so {path} will not do. Give it a .json name.")
    try:
        return load_baseline(path) if is_recorded(path) else None
    except UsageError as error:
        raise UsageError(f"{error} It was not overwritten.") from None


def save_baseline(record: Record, path: Path) -> None:
    """Write a run's passes as a baseline. Further samples are a selection, and would bias it."""
    baseline_to_replace(path)

    def of_passes(by_sample: dict[int, tuple[str, ...]]) -> dict[int, tuple[str, ...]]:
        return {n: by_sample[n] for n in sorted(by_sample) if n <= record.scope.samples}

    cases = [
        _Case(
            *cell,
            outcome=outcome.value,
            category=record.cases[cell].category,
            fingerprint=record.cases[cell].fingerprint,
            cut=cell in (record.cut or ()),
            repeats=tuple(record.samples(cell)[1 : record.scope.samples]),
            secrets=of_passes(record.secrets.get(cell, {})),
            leaked=of_passes(record.leaked.get(cell, {})),
        )
        for cell, outcome in sorted(record.grid.items())
    ]
    stored = _Baseline(
        setup=record.setup,
        varies=record.varies,
        cuts_known=record.cut is not None,
        cases=cases,
        left_out=left_out_rows(record.left_out),
    )
    write_document(path.resolve() if path.is_symlink() else path, "baseline", stored)
