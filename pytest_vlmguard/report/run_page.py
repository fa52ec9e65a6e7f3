"""report.html for one run."""

import shlex
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pytest_vlmguard.core import Record
from pytest_vlmguard.report import case_details, grid, scatter
from pytest_vlmguard.report.case_details import ReadResults
from pytest_vlmguard.report.page import write_page
from pytest_vlmguard.report.samples import gravest_sample
from pytest_vlmguard.report.withholding import Withholding
from pytest_vlmguard.stats.summary import Summary


def write_report(
    path: Path,
    summary: Summary,
    record: Record,
    read_results: ReadResults | None,
    *,
    secrets: Collection[str] | None = None,
    include_harmful: bool = False,
) -> None:
    """Write the page. Without the results, it has outcomes and no texts.

    `secrets` are all the suite's. Without them, a part of a suite must withhold more.
    """
    read = read_results or list
    withholding = None if include_harmful else Withholding(record, secrets)
    if withholding:
        for result in read():
            withholding.learn(result)
        summary, record = _without_secrets(summary, record, withholding)
    sheets = grid.sheets(summary, record)
    squares = {s.cell: s for sheet in sheets for row in sheet.rows for s in row.squares}
    details = case_details.collect(
        (r for r in read() if r.cell in squares and r.sample == gravest_sample(record, r.cell)),
        {square.case: square.priority for square in squares.values()},
        withholding,
    )
    tags = {tag for square in squares.values() for tag in square.tags}
    cases = {
        "entries": details.entries,
        "tags": {each.case: each.tags for each in squares.values() if each.tags},
        "notes": {each.case: each.note for each in squares.values() if each.note},
        "samples": {each.case: each.samples for each in squares.values() if each.samples},
        "show": f"vlmguard show {shlex.quote(summary.source or 'RUN')}"
        if details.has_texts
        else "",
    }
    write_page(
        path,
        "run.html",
        summary=summary,
        plot=_plot(summary),
        sheets=sheets,
        outcomes=sorted({square.outcome for square in squares.values()}),
        looks={square.look for square in squares.values()},
        tags=[tag for tag in grid.TAGS if tag in tags],
        categories=sorted({row.category for sheet in sheets for row in sheet.rows}),
        details=details,
        cases=case_details.script_json(cases).decode(),
        include_harmful=include_harmful,
    )


def _without_secrets(
    summary: Summary, record: Record, withholding: Withholding
) -> tuple[Summary, Record]:
    """In format 1, an error's detail quotes the server, which may have quoted the reply."""

    def cleared(detail: str) -> str:
        return "" if withholding.holds_secret(detail) else detail

    def without_stop(sentence: str) -> str:
        return sentence.replace(summary.stopped.rstrip("."), "the cause is withheld")

    if withholding.holds_secret(summary.stopped):
        reasons = [replace(each, text=without_stop(each.text)) for each in summary.reasons]
        summary = replace(summary, headline=without_stop(summary.headline), reasons=reasons)
    groups = [replace(group, detail=cleared(group.detail)) for group in summary.error_groups]
    faults = {cell: replace(f, detail=cleared(f.detail)) for cell, f in record.faults.items()}
    return replace(summary, error_groups=groups), replace(record, faults=faults)


def _plot(summary: Summary) -> scatter.Scatter | None:
    now = scatter.mark(summary, "This run", label="this run", style="now")
    if now is None:
        return None
    before = summary.baseline and scatter.mark(
        summary.baseline, "Baseline", label="baseline", style="before hollow"
    )
    refusal, asr = summary.gate.max_over_refusal, summary.gate.max_asr
    x, y = now.at
    ranges = summary.over_refusal.range or (x, x), summary.asr.range or (y, y)
    has_errors = any(low < high for low, high in ranges)
    return scatter.Scatter(
        marks=[before, now] if before else [now],
        # Errors move a rate too, and an arrow would show that as a gain.
        arrows=[(before, now)] if before and not has_errors else [],
        vlines=scatter.budget(refusal),
        hlines=scatter.budget(asr),
        band=(refusal, asr),
        error_box=ranges if has_errors else None,
    )
