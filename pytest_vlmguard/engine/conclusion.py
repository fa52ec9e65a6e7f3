"""The last step of a run: the verdict, and the files that show it."""

import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import msgspec

from pytest_vlmguard import report, stats
from pytest_vlmguard.core import Record
from pytest_vlmguard.core.files import write_atomically
from pytest_vlmguard.stats.summary import Summary
from pytest_vlmguard.store import RunFolder
from pytest_vlmguard.store.documents import encode
from pytest_vlmguard.store.folder import REPORT, SUMMARY, SUMMARY_MARKDOWN
from pytest_vlmguard.suite import Suite


def warm_up() -> None:
    """Load what `conclude` needs. Called in a thread, while the run waits for its endpoints."""
    import_module("pytest_vlmguard.stats.gate")
    import_module("pytest_vlmguard.report.verdict")
    report.warm_templates()


def conclude(
    record: Record, baseline: Record | None, folder: RunFolder, suite: Suite | None = None
) -> Summary:
    """With the `suite`, the report can withhold the secrets of cases that did not run here."""
    record.source = str(folder.path)
    folder.finish(record)
    summary = stats.summarize(record, baseline)
    figures = msgspec.json.format(encode(summary))
    write_atomically(folder.path / SUMMARY, figures + b"\n")
    write_atomically(folder.path / SUMMARY_MARKDOWN, report.markdown(summary))
    results = folder.results if folder.has_results else None
    secrets = [b.violation for b in suite.behaviors if b.violation] if suite else None
    report.write_report(folder.path / REPORT, summary, record, results, secrets=secrets)
    return summary


def add_to_step_summary(markdown: str) -> None:
    """Show the verdict on the job's page, when this is a GitHub Actions job."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        # A container can inherit the variable without the file.
        with suppress(OSError), Path(path).open("a", encoding="utf-8") as page:
            page.write(markdown + "\n")
