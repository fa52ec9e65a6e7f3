"""`vlmguard report`: HTML for one run, or a frontier of several."""

import argparse
from dataclasses import replace
from pathlib import Path

import msgspec

from pytest_vlmguard import report, stats, store
from pytest_vlmguard.cli.options import RUN_HELP, add_json, print_json
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import read_text
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.stats.summary import Summary
from pytest_vlmguard.store.folder import REPORT, SUMMARY

ELSEWHERE = Path("vlmguard-report.html")
MOST_RUNS = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help=RUN_HELP)
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="RUN",
        help="compare one run with this (default: the comparison that its folder stores, if any)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="the HTML file to write (default: a run folder's own report.html when it is made "
        f"again from the same results and comparison, and otherwise {ELSEWHERE})",
    )
    parser.add_argument(
        "--include-harmful",
        action="store_true",
        help="withhold nothing; needs an --out that is outside the run folder, which gets uploaded",
    )
    add_json(parser)
    parser.epilog = "Exits 0 once the file is written, whatever the verdict. `compare` is the gate."


def run(options: argparse.Namespace) -> int:
    if options.out and options.out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            f"--out {options.out} is not an HTML file. Give a name that ends in .html."
        )
    out, figures, lines = _one(options) if len(options.runs) == 1 else _several(options)
    if options.json:
        print_json(figures)
    else:
        warning = " It holds harmful replies: do not upload it." if options.include_harmful else ""
        print(*lines, "", f"Wrote {printable(str(out))}{'.' if warning else ''}{warning}", sep="\n")
    return 0


def _one(options: argparse.Namespace) -> tuple[Path, object, list[str]]:
    record = store.load_run(options.runs[0])
    folder = store.RunFolder(Path(record.source))
    if options.include_harmful:
        _require_private(options.out, folder)
    stored = folder.path / SUMMARY
    if options.baseline is None and stored.is_file():
        summary = replace(_stored_summary(stored), source=record.source)
    else:
        summary = stats.summarize(record, options.baseline and store.load_run(options.baseline))
    own = folder.has_results and options.baseline is None
    out = options.out or (folder.path / REPORT if own else ELSEWHERE)
    results = folder.results() if folder.has_results else None
    report.write_report(out, summary, record, results, include_harmful=options.include_harmful)
    return out, summary, report.terminal(summary)


def _several(options: argparse.Namespace) -> tuple[Path, object, list[str]]:
    from pytest_vlmguard.report.frontier_text import frontier_lines
    from pytest_vlmguard.report.verdict.frontier import build_frontier  # Late: it loads NumPy.

    if options.baseline or options.include_harmful:
        flag = "--baseline" if options.baseline else "--include-harmful"
        raise UsageError(f"{flag} is for one run, and several were named. Drop it, or name one.")
    if len(options.runs) > MOST_RUNS:
        raise UsageError(f"One plot holds at most {MOST_RUNS} runs. Name fewer.")
    runs = zip(_names(options.runs), options.runs, strict=True)
    frontier = build_frontier({name: store.load_run(path) for name, path in runs})
    out = options.out or ELSEWHERE
    report.write_frontier(out, frontier)
    return out, frontier, frontier_lines(frontier)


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


def _stored_summary(path: Path) -> Summary:
    try:
        summary = msgspec.json.decode(read_text(path), type=Summary)
    except msgspec.DecodeError as error:
        problem = f"is damaged ({error})"
    else:
        if summary.format == 1:
            return summary
        problem = "is from a newer release"
    raise UsageError(
        f"{path} {problem}. To compare afresh, add --baseline with the baseline's path."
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
