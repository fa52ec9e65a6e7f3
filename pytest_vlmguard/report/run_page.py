"""report.html for one run."""

from collections.abc import Iterable
from pathlib import Path

from pytest_vlmguard.core import Record, Result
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
    write_page(path, "run.html", summary=summary)
