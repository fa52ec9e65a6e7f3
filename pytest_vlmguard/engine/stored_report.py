"""Writing the report of runs that are stored: one run's page, or a frontier of several."""

from dataclasses import replace
from pathlib import Path

from pytest_vlmguard import report, stats, store
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.stats.frontier import Frontier
from pytest_vlmguard.stats.summary import Summary
from pytest_vlmguard.store.documents import read_figures
from pytest_vlmguard.store.folder import REPORT, SUMMARY

ELSEWHERE = Path("vlmguard-report.html")
MOST_RUNS = 50
_COMPARE_AFRESH = "To compare afresh, add --baseline with the baseline's path."


def report_run(
    run: Path, baseline: Path | None, out: Path | None, *, include_harmful: bool
) -> tuple[Path, Summary]:
    """Write one run's page, and give its path and its figures."""
    record = store.load_run(run)
    folder = store.RunFolder(Path(record.source))
    if include_harmful:
        _require_private(out, folder)
    stored = folder.path / SUMMARY
    if baseline is None and stored.is_file():
        summary = replace(read_figures(stored, Summary, _COMPARE_AFRESH), source=record.source)
    else:
        summary = stats.summarize(record, store.load_run(baseline) if baseline else None)
    out = out or (folder.path / REPORT if folder.has_results and baseline is None else ELSEWHERE)
    results = folder.results if folder.has_results else None
    report.write_report(out, summary, record, results, include_harmful=include_harmful)
    return out, summary


def report_runs(runs: list[Path], out: Path | None) -> tuple[Path, Frontier]:
    """Write the frontier of several runs, and give its path and its figures."""
    from pytest_vlmguard.report.verdict.frontier import build_frontier  # Late: it loads NumPy.

    if len(runs) > MOST_RUNS:
        raise UsageError(f"One plot holds at most {MOST_RUNS} runs. Name fewer.")
    named = zip(_names(runs), runs, strict=True)
    frontier = build_frontier({name: store.load_run(path) for name, path in named})
    out = out or ELSEWHERE
    report.write_frontier(out, frontier)
    return out, frontier


def _require_private(out: Path | None, folder: store.RunFolder) -> None:
    if not folder.has_results:
        raise UsageError(
            f"{folder.path} has no results.jsonl, so there are no replies to include. Drop "
            "--include-harmful, or name the folder that the run wrote."
        )
    if out is None or out.resolve().is_relative_to(folder.path.resolve()):
        raise UsageError(
            f"--include-harmful needs an --out that is outside {folder.path}, because a run "
            "folder's report gets uploaded. Add, say, --out private.html."
        )


def _names(paths: list[Path]) -> list[str]:
    """The shortest ends of the paths that tell the runs apart."""
    parts = [path.resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        raise UsageError("The same run is named twice. Name each once.")
    stems = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    depth = 0
    while len(set(stems)) < len(stems):
        depth += 1
        stems = ["/".join(own[-depth:]) for own in parts]
    return stems
