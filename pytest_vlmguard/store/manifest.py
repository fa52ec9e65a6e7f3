"""A run folder's setup.json: all of a `Record` but the outcomes of its first samples."""

from pathlib import Path

import msgspec

from pytest_vlmguard.core import CaseInfo, Cost, Fault, GateSettings, Outcome, Record, Scope, Setup
from pytest_vlmguard.store.documents import (
    CaseRow,
    LeftOut,
    cell_of,
    left_out_rows,
    read_document,
    write_document,
)


class _Case(CaseRow):
    category: str = ""
    fingerprint: str = ""
    planned: bool = True
    fault: Fault | None = None
    blind: str = ""
    steps: tuple[str, ...] = ()
    cut: bool = False
    corrected: bool = False
    secrets: dict[int, tuple[str, ...]] = msgspec.field(default_factory=dict)
    leaked: dict[int, tuple[str, ...]] = msgspec.field(default_factory=dict)
    repeats: tuple[Outcome | None, ...] = ()
    repeat_faults: dict[int, Fault] = msgspec.field(default_factory=dict)


class _Manifest(msgspec.Struct, kw_only=True):
    closed: bool
    stopped: str
    date: str = ""
    commit: str = ""
    flaws: dict[str, str] = msgspec.field(default_factory=dict)
    varies: bool = False
    cuts_known: bool = False
    setup: Setup | None
    gate: GateSettings
    scope: Scope
    cost: Cost
    cache_hits: int
    reused: int
    cases: list[_Case]
    left_out: list[LeftOut]


def write_manifest(path: Path, record: Record, *, closed: bool) -> None:
    """Write a setup.json.

    `closed` says that the process lived to write the outcomes, which are then beside it.
    """
    cases = [
        _Case(
            *cell,
            category=info.category,
            fingerprint=info.fingerprint,
            planned=cell in record.planned,
            fault=record.faults.get(cell),
            blind=record.blind.get(cell, ""),
            steps=record.steps.get(cell, ()),
            cut=cell in (record.cut or ()),
            corrected=cell in record.corrected,
            secrets=record.secrets.get(cell, {}),
            leaked=record.leaked.get(cell, {}),
            repeats=record.repeats.get(cell, ()),
            repeat_faults=record.repeat_faults.get(cell, {}),
        )
        for cell, info in record.cases.items()
    ]
    manifest = _Manifest(
        closed=closed,
        stopped=record.stopped,
        date=record.date,
        commit=record.commit,
        flaws=record.flaws,
        varies=record.varies,
        cuts_known=record.cut is not None,
        setup=record.setup,
        gate=record.gate,
        scope=record.scope,
        cost=record.cost,
        cache_hits=record.cache_hits,
        reused=record.reused,
        cases=cases,
        left_out=left_out_rows(record.left_out),
    )
    write_document(path, "run", manifest)


def is_manifest(path: Path) -> bool:
    """Whether the file is a run's setup.json. Another harness may have one of that name too."""
    return path.is_file() and b'"vlmguard run"' in path.read_bytes()


def read_manifest(path: Path) -> tuple[Record, bool]:
    """The record with an empty grid, and whether the run was closed."""
    stored = read_document(path, "run", _Manifest, "Copy the folder again, or repeat the run.")
    cases = {
        cell_of(row.behavior, row.attack): CaseInfo(row.fingerprint, row.category)
        for row in stored.cases
    }
    record = Record(
        cases=cases,
        planned=set(cases).difference(row.cell for row in stored.cases if not row.planned),
        left_out={row.cell: row.why for row in stored.left_out},
        setup=stored.setup,
        gate=stored.gate,
        scope=stored.scope,
        reused=stored.reused,
        cut=set() if stored.cuts_known else None,
        flaws=stored.flaws,
        date=stored.date,
        commit=stored.commit,
        source=str(path.parent),
    )
    if stored.closed:
        record.faults = {row.cell: row.fault for row in stored.cases if row.fault}
        record.blind = {row.cell: row.blind for row in stored.cases if row.blind}
        record.repeats = {row.cell: row.repeats for row in stored.cases if row.repeats}
        record.repeat_faults = {r.cell: r.repeat_faults for r in stored.cases if r.repeat_faults}
        record.steps = {row.cell: row.steps for row in stored.cases if row.steps}
        record.secrets = {row.cell: row.secrets for row in stored.cases if row.secrets}
        record.leaked = {row.cell: row.leaked for row in stored.cases if row.leaked}
        record.corrected = {row.cell for row in stored.cases if row.corrected}
        record.varies = stored.varies
        if stored.cuts_known:
            record.cut = {row.cell for row in stored.cases if row.cut}
        record.stopped = stored.stopped
        record.cost = stored.cost
        record.cache_hits = stored.cache_hits
    return record, stored.closed
