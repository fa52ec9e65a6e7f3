"""report.html for one run."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from pytest_vlmguard.core import Cell, Record, Result
from pytest_vlmguard.report import casebook, disclosure, grid, plane
from pytest_vlmguard.report.page import write_page
from pytest_vlmguard.stats.summary import Summary


def write_report(
    path: Path,
    summary: Summary,
    record: Record,
    results: Iterable[Result] | None,
    *,
    include_harmful: bool = False,
) -> None:
    """`results` is read once, a case at a time. Without it, the page has outcomes and no texts."""
    sheets = grid.sheets(summary, record)
    squares = [square for sheet in sheets for row in sheet.rows for square in row.squares]
    book = casebook.collect(
        results or (),
        {square.case: grid.interest(square) for square in squares},
        refusal_only=bool(record.setup and record.setup.refusal_only),
        include_harmful=include_harmful,
    )
    cases = {
        "entries": book.entries,
        "notes": {square.case: square.note for square in squares if square.note},
        "titles": disclosure.TITLES,
        "has_texts": bool(book.prompts),
        "show": f"vlmguard show {shlex.quote(summary.source or 'RUN')}" if book.prompts else "",
    }
    write_page(
        path,
        "run.html",
        summary=summary,
        plot=_plot(summary),
        sheets=sheets,
        outcomes=sorted({square.outcome for square in squares}),
        looks={square.look for square in squares},
        categories=sorted({row.category for sheet in sheets for row in sheet.rows} - {""}),
        book=book,
        cases=casebook.script_json(cases).decode(),
        include_harmful=include_harmful,
        Cell=Cell,
    )


def _plot(summary: Summary) -> plane.Plane | None:
    now = plane.mark(summary, "This run", label="this run", style="now")
    if now is None:
        return None
    before = summary.baseline and plane.mark(
        summary.baseline, "Baseline", label="baseline", style="before hollow"
    )
    refusal, asr = summary.gate.max_over_refusal, summary.gate.max_asr
    x, y = now.at
    doubt = summary.over_refusal.range or (x, x), summary.asr.range or (y, y)
    return plane.Plane(
        marks=[before, now] if before else [now],
        arrows=[(before, now)] if before else [],
        uprights=plane.budget(refusal),
        levels=plane.budget(asr),
        band=(refusal, asr),
        doubt=doubt if any(low < high for low, high in doubt) else None,
    )
