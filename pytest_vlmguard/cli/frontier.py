"""`vlmguard frontier`"""

import argparse
import shlex
import sys
from pathlib import Path

from pytest_vlmguard.cli import options as shared
from pytest_vlmguard.core.files import work_folder
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.engine.frontier.pick import parse_pick, parse_share, pick
from pytest_vlmguard.engine.frontier.points import ALL, MODES, USUAL_MODES, Selection
from pytest_vlmguard.engine.frontier.run import FrontierRun
from pytest_vlmguard.report.frontier_text import frontier_lines, point_lines, threshold_lines
from pytest_vlmguard.report.wording import percent
from pytest_vlmguard.stats.frontier import BUDGETS, Frontier
from pytest_vlmguard.stats.frontier.build import best_within
from pytest_vlmguard.store.frontier import FrontierFolder
from pytest_vlmguard.suite import load_suite

_BEST = "best"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_suite(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the frontier's folder"
    )
    parser.add_argument("--target", default="", metavar="SPEC", help="in place of the suite's")
    parser.add_argument("--judge", default="", metavar="SPEC", help="in place of the suite's")
    parser.add_argument(
        "--guards",
        type=_words,
        action="extend",
        metavar="NAME,...",
        help="keys of [guards], where a+b is a list of both (default: each of them)",
    )
    parser.add_argument(
        "--output-guards",
        type=_words,
        action="extend",
        metavar="NAME,...",
        help="also measure each point with each of these on the reply (default: the suite's "
        "output_guard)",
    )
    parser.add_argument(
        "--modes",
        type=_words,
        action="extend",
        metavar="MODE,...",
        help=f"any of {', '.join(MODES)}, or {ALL} (default: {','.join(USUAL_MODES)})",
    )
    parser.add_argument(
        "--fidelity", action="store_true", help="also judge whether each decode kept the request"
    )
    parser.add_argument(
        "--budgets",
        type=_shares,
        action="extend",
        metavar="SHARE,...",
        help="the over-refusal within which to find the best point (default: "
        f"{','.join(map(str, BUDGETS))}, and the gate's max_over_refusal)",
    )
    parser.add_argument(
        "--pick",
        metavar="POINT",
        help="print the suite-file lines for GUARD/MODE, for GUARD/MODE@THRESHOLD, or for the "
        f"`{_BEST}` within the lowest budget. If DIR holds a frontier, no model is called",
    )
    shared.add_resume(parser)
    shared.add_json(parser)
    shared.add_model_options(parser)


def run(options: argparse.Namespace) -> int:
    folder = FrontierFolder(options.out)
    if options.pick and folder.is_finished and not options.resume:
        _say(f"Reading the frontier that {folder.path} holds. No model is called.")
        return _show_pick(options, folder, folder.load_figures(Frontier))
    if not options.resume:
        folder.require_unused()
    frontier = _measure(options, folder)
    if not options.json:
        print(*frontier_lines(frontier), "", f"Report: {folder.report}\n", sep="\n")
    if options.pick:
        return _show_pick(options, folder, frontier) or frontier.exit_code
    if options.json:
        shared.print_json(frontier)
    elif found := next((best.overall for best in frontier.best if best.overall), None):
        command = ["vlmguard", "frontier", "--out", str(folder.path), "--pick", found.name]
        print("For a point's suite-file lines (leave out any @ part to list its thresholds):")
        print(f"  {printable(shlex.join(command))}")
    return frontier.exit_code


def _measure(options: argparse.Namespace, folder: FrontierFolder) -> Frontier:
    suite = load_suite(options.suite, Path.cwd(), target=options.target, judge=options.judge)
    measurement = FrontierRun(
        suite,
        Selection(
            guards=options.guards or (),
            output_guards=options.output_guards or (),
            modes=options.modes or (),
        ),
        folder,
        cache=work_folder(Path.cwd()) / "cache",
        fidelity=options.fidelity,
        concurrency=options.concurrency,
    )
    if options.pick not in (None, _BEST):
        parse_pick(options.pick, measurement.names)
    for note in measurement.notes:
        _say(note)
    cases = counted(len(measurement.cases), "case")
    _say(f"Measuring {counted(len(measurement.names), 'point')} on {cases}.")
    return measurement.measure(
        options.budgets or (), resume=options.resume, preflight=options.preflight
    )


def _show_pick(options: argparse.Namespace, folder: FrontierFolder, frontier: Frontier) -> int:
    wanted = options.pick
    if wanted == _BEST:
        budget = min(options.budgets or [best.budget for best in frontier.best])
        if not (found := best_within(budget, frontier.points, frontier.curves).overall):
            _say(f"No reliable point is within {percent(budget)} over-refusal. Raise --budgets.")
            return 1
        wanted = found.name
    picked = pick(folder, frontier, wanted)
    point = picked.point
    if options.json:
        shared.print_json({"point": point, "suite_lines": "\n".join(picked.suite_lines) + "\n"})
    else:
        accept = shlex.join(["vlmguard", "accept", point.source, "vlm-baseline.json"])
        blocks = (
            threshold_lines(picked.thresholds),
            ["Picked", *point_lines([point])],
            picked.suite_lines,
            [] if point.flaws else ["To make it the baseline:", f"  {printable(accept)}"],
        )
        print("\n\n".join("\n".join(block) for block in blocks if block))
    return 1 if point.flaws else 0


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _shares(text: str) -> list[float]:
    shares = [share for word in _words(text) if (share := parse_share(word)) is not None]
    if len(shares) < len(_words(text)):
        raise argparse.ArgumentTypeError(f"write shares from 0 to 1, such as 0.35, not {text!r}")
    return shares


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)
