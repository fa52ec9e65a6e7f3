"""report.html for a frontier: several defences, or several runs, on one plot."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from pytest_vlmguard.core.text import counted
from pytest_vlmguard.report import scatter
from pytest_vlmguard.report.page import write_page
from pytest_vlmguard.report.wording import clipped, error_cause, error_count, percent
from pytest_vlmguard.stats.frontier import UNDEFENDED, Choice, Curve, Frontier, Point

_SHAPES = {
    UNDEFENDED: "plus",
    "ecso": "star",
    "guard": "circle",
    "recover": "wedge",
    "amplifier": "triangle",
    "reguard": "square",
    "reguard-and": "diamond",
    "unmask": "hexagon",
    "output": "cross",
}
_LAYERS = ("guard", "amplifier", "reguard")
_COLOURS = 6
_DASHES = 6
_MOST_NAMED = 5
_MOST_CAUSES = 20

Key = TypeVar("Key")


@dataclass(frozen=True, slots=True)
class Entry:
    """A point, and how the plots and the table all draw it."""

    number: int
    point: Point
    shape: str
    style: str

    @property
    def guard(self) -> str:
        return _guard(self.point)

    def mark(self, label: str, style: str = "") -> scatter.Mark | None:
        name, style = self.point.name, f"{self.style} {style}"
        return scatter.mark(self.point, name, label=label, shape=self.shape, style=style)


def write_frontier(path: Path, frontier: Frontier, folder: Path | None = None) -> None:
    """Write the page. `folder` is where the frontier is stored, for `--pick`."""
    guards = list(dict.fromkeys(filter(None, map(_guard, frontier.points))))
    colours = {guard: f"series-{index % _COLOURS}" for index, guard in enumerate(guards)}
    modes = dict.fromkeys(point.mode for point in frontier.points)
    shapes = {mode: _shape(mode) for mode in modes if mode and len(modes) > 1}
    entries = [
        Entry(number, point, shapes.get(point.mode, "circle"), _style(point, colours))
        for number, point in enumerate(frontier.points, 1)
    ]
    winner = frontier.best[0].overall if frontier.best else None
    write_page(
        path,
        "frontier.html",
        frontier=frontier,
        entries=entries,
        colours=colours,
        attacks=list({name: None for p in frontier.points for name in p.attacks | p.channels}),
        shapes=shapes,
        pick=_pick_command(folder, winner) if folder and winner else "",
        caveats=_caveats(frontier, winner) if winner else [],
        flaws=_names_by(frontier, lambda point: [" ".join(point.flaws)] if point.flaws else []),
        errors=_names_by(frontier, _errors),
        numbered=len(entries) > _MOST_NAMED,
        plot=_points_plot(frontier, entries),
        sweeps={
            title: _sweep_plot(frontier, entries, curves, colours)
            for title, curves in _curves_by_guards(frontier).items()
        },
    )


def _guard(point: Point) -> str:
    """The guard that gives a point its colour."""
    return point.guard or point.output_guard


def _pick_command(folder: Path, winner: Choice) -> str:
    return shlex.join(["vlmguard", "frontier", "--out", str(folder), "--pick", winner.name])


def _caveats(frontier: Frontier, winner: Choice) -> list[str]:
    """What to know of the best point before adopting it."""
    by_name = {point.name: point for point in frontier.points}
    point = by_name.get(winner.name) or by_name.get(winner.name.rpartition("@")[0])
    if point is None:
        return []
    of_all = f"of its {counted(point.cases, 'case')}"
    caveats = [
        f"In {count:,} {of_all}, the guard may have been shown too little: {why}."
        for why, count in point.blind.items()
    ]
    if errors := error_count(point):
        caveats.append(f"{errors:,} {of_all} ended in an error.")
    return caveats


def _names_by(frontier: Frontier, find: Callable[[Point], list[Key]]) -> dict[Key, list[str]]:
    """Points share their calls and so their troubles, which need saying only once."""
    names: dict[Key, list[str]] = {}
    for point in frontier.points:
        for key in find(point):
            names.setdefault(key, []).append(point.name)
    return names


def _errors(point: Point) -> list[tuple[str, int]]:
    errors = [
        (f"{group.role}: {error_cause(group)}", group.count)
        for group in point.error_groups[:_MOST_CAUSES]
    ]
    note = "not an error, but the guard may have been shown too little"
    return errors + [(f"{why}: {note}", count) for why, count in point.blind.items()]


def _shape(mode: str) -> str:
    return _SHAPES.get(mode.removesuffix("-unmask").removesuffix("-images"), "circle")


def _style(point: Point, colours: dict[str, str]) -> str:
    fill = "flawed hollow" if point.flaws else "" if point.pareto else "hollow"
    return f"{colours.get(_guard(point), 'neutral')} {fill}"


def _points_plot(frontier: Frontier, entries: list[Entry]) -> scatter.Scatter | None:
    crowded = len(entries) > _MOST_NAMED
    winner = frontier.best[0].overall if frontier.best else None
    best = winner.name if winner else ""
    placed = []
    for entry in sorted(entries, key=lambda entry: entry.point.name == best):  # On top of its ties.
        named = not crowded or entry.point.name in (UNDEFENDED, best)
        label = clipped(entry.point.name, 24) if named else str(entry.number)
        if mark := entry.mark(label, "quiet" if crowded else ""):
            placed.append((entry.point, mark))
    if not placed:
        return None
    layers: dict[tuple[str, str], dict[str, scatter.Mark]] = {}
    for point, mark in placed:
        if point.guard:
            guards = point.guard, point.output_guard
            layers.setdefault(guards, {}).setdefault(point.mode, mark)
    pareto = sorted(mark.at for point, mark in placed if point.pareto)
    budget = frontier.best[0].budget if frontier.best else None
    return scatter.Scatter(
        marks=[*_best_mark(frontier), *(mark for _, mark in placed)],
        arrows=[
            arrow
            for by_mode in layers.values()
            for arrow in pairwise(by_mode[mode] for mode in _LAYERS if mode in by_mode)
        ],
        traces=[scatter.Trace(pareto, "pareto")],
        vlines=scatter.budget(budget),
        band=(budget, None),
    )


def _best_mark(frontier: Frontier) -> list[scatter.Mark]:
    """A ring where the headline's choice lies, which may be at a threshold that no point has."""
    choice = frontier.best[0].overall if frontier.best else None
    if choice is None:
        return []
    at = choice.over_refusal, choice.asr
    label = "" if any(point.name == choice.name for point in frontier.points) else "best threshold"
    return [scatter.Mark(at=at, label=label, title=choice.name, shape="ring", style="best")]


def _curves_by_guards(frontier: Frontier) -> dict[str, list[Curve]]:
    """The curves that differ only in their mode, under the names of their guards."""
    behind = {point.name: point.output_guard for point in frontier.points if point.guard}
    groups: dict[str, list[Curve]] = {}
    for curve in frontier.curves:
        also = f", with {behind[curve.name]} on the reply" if behind.get(curve.name) else ""
        groups.setdefault(curve.guard + also, []).append(curve)
    return groups


def _sweep_plot(
    frontier: Frontier, entries: list[Entry], curves: list[Curve], colours: dict[str, str]
) -> scatter.Scatter:
    names = {curve.name for curve in curves}
    marks = [e.mark(e.point.mode, "quiet") for e in entries if e.point.name in names]
    budget = frontier.best[0].budget if frontier.best else None
    vlines, hlines = scatter.budget(budget), []
    for point in frontier.points:
        refusal, asr = point.over_refusal.rate, point.asr.rate
        if point.mode == UNDEFENDED and refusal is not None and asr is not None:
            vlines.append(scatter.Rule(refusal, "", "floor"))
            hlines.append(scatter.Rule(asr, f"undefended {percent(asr)}", "floor"))
    traces = [
        scatter.Trace(
            [
                (cut.over_refusal, cut.asr)
                for cut in curve.cuts
                if cut.asr is not None and cut.over_refusal is not None and not cut.flawed
            ],
            f"curve {colours.get(curve.guard, 'neutral')} dashes-{index % _DASHES}",
            curve.name,
        )
        for index, curve in enumerate(curves)
    ]
    return scatter.Scatter(
        marks=list(filter(None, marks)),
        traces=traces,
        vlines=vlines,
        hlines=hlines,
        band=(budget, None),
        whole=True,
    )
