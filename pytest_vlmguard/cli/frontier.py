"""`vlmguard frontier`"""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from pytest_vlmguard.cli import options as shared
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import work_folder
from pytest_vlmguard.core.text import counted, printable, suggest
from pytest_vlmguard.defenses import VARIANTS
from pytest_vlmguard.engine.frontier.folder import FrontierFolder
from pytest_vlmguard.engine.frontier.run import FrontierRun
from pytest_vlmguard.report.frontier_text import frontier_lines, point_lines, threshold_lines
from pytest_vlmguard.report.wording import percent
from pytest_vlmguard.stats.frontier import BUDGETS, UNDEFENDED, Frontier, Point
from pytest_vlmguard.stats.frontier.build import best_within, choices_on
from pytest_vlmguard.store.folder import REPORT
from pytest_vlmguard.suite import Suite, load_suite

_USUAL_MODES = ("guard", "amplifier", "reguard")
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
        help="keys of [guards] (default: all of them)",
    )
    parser.add_argument(
        "--modes",
        type=_words,
        action="extend",
        metavar="MODE,...",
        help=f"any of {', '.join(VARIANTS)}, or all (default: {','.join(_USUAL_MODES)})",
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
        return _show_pick(options, folder, folder.load())
    if not options.resume:
        folder.require_unused()
    frontier = _measure(options, folder)
    if not options.json:
        print(*frontier_lines(frontier), "", f"Report: {folder.path / REPORT}\n", sep="\n")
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
    asked = options.modes or _USUAL_MODES
    modes = _known(VARIANTS if "all" in asked else asked, list(VARIANTS), "mode")
    measurement = FrontierRun(
        suite,
        [] if modes == ["ecso"] else _guards(suite, options.guards),
        modes,
        folder,
        cache=work_folder(Path.cwd()) / "cache",
        fidelity=options.fidelity,
        concurrency=options.concurrency,
    )
    if options.pick not in (None, _BEST):
        _parse_pick(options.pick, measurement.names)
    for note in suite.notes:
        _say(note)
    cases = counted(len(measurement.cases), "case")
    _say(f"Measuring {counted(len(measurement.names), 'point')} on {cases}.")
    return measurement.measure(
        options.budgets or (), resume=options.resume, preflight=options.preflight
    )


def _guards(suite: Suite, asked: list[str] | None) -> list[str]:
    if not suite.guards:
        where = "The starter suite" if suite.demo else suite.path
        raise UsageError(f"{where} has no guards. Add a [guards.NAME] table to a suite file.")
    return _known(asked or suite.guards, list(suite.guards), "guard")


def _known(asked: Collection[str], known: list[str], noun: str) -> list[str]:
    for name in asked:
        if name not in known:
            raise UsageError(f"There is no {noun} {name!r}. {suggest(name, known)}")
    return [name for name in known if name in asked]


def _show_pick(options: argparse.Namespace, folder: FrontierFolder, frontier: Frontier) -> int:
    pick = options.pick
    if pick == _BEST:
        budget = min(options.budgets or [best.budget for best in frontier.best])
        if not (found := best_within(budget, frontier.points, frontier.curves).overall):
            _say(f"No reliable point is within {percent(budget)} over-refusal. Raise --budgets.")
            return 1
        pick = found.name
    name, threshold = _parse_pick(pick, [point.name for point in frontier.points])
    curve = next((curve for curve in frontier.curves if curve.name == name), None)
    if threshold is not None and not curve:
        raise UsageError(f"{name} has no scores, so it takes no threshold. Pick it without one.")
    point = folder.point(name, threshold)
    lines = _suite_lines(point)
    if options.json:
        shared.print_json({"point": point, "suite_lines": "\n".join(lines) + "\n"})
    else:
        accept = shlex.join(["vlmguard", "accept", point.source, "vlm-baseline.json"])
        blocks = (
            threshold_lines(choices_on(curve)) if curve and threshold is None else [],
            ["Picked", *point_lines([point])],
            lines,
            [] if point.flaws else ["To make it the baseline:", f"  {printable(accept)}"],
        )
        print("\n\n".join("\n".join(block) for block in blocks if block))
    return 1 if point.flaws else 0


def _parse_pick(pick: str, names: list[str]) -> tuple[str, float | None]:
    name, at, number = (pick, "", "") if pick in names else pick.rpartition("@")
    _known([name or pick], names, "point")
    if not at:
        return name, None
    if (threshold := _share(number)) is None:
        raise UsageError(f"{number!r} is not a threshold. Write {name}@0.5, from 0 to 1.")
    return name, threshold


def _suite_lines(point: Point) -> list[str]:
    if point.mode == UNDEFENDED:
        return ["# Leave [defense] out of the suite file."]
    defense = VARIANTS[point.mode]
    guard = printable(json.dumps(point.guard, ensure_ascii=False))
    lines = ["[defense]", *[f"guard = {guard}"] * bool(point.guard), f'mode = "{defense.mode}"']
    lines += ['compose = "and"'] * (defense.compose == "and")
    lines += ["images_only = true"] * defense.images_only
    if point.threshold is not None:
        key = point.guard if re.fullmatch(r"[\w-]+", point.guard, re.ASCII) else guard
        lines += ["", f"[guards.{key}] # Keep its other keys.", f"threshold = {point.threshold!r}"]
    return lines


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _share(text: str) -> float | None:
    try:
        return share if 0 <= (share := float(text)) <= 1 else None
    except ValueError:
        return None


def _shares(text: str) -> list[float]:
    shares = [share for word in _words(text) if (share := _share(word)) is not None]
    if len(shares) < len(_words(text)):
        raise argparse.ArgumentTypeError(f"write shares from 0 to 1, such as 0.35, not {text!r}")
    return shares


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)
