"""report.html for a frontier: several defences, or several runs, on one plane."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from pytest_vlmguard.report import plane
from pytest_vlmguard.report.page import write_page
from pytest_vlmguard.report.wording import clipped, percent
from pytest_vlmguard.stats.frontier import UNDEFENDED, Frontier, Point

_SHAPES = {
    UNDEFENDED: "plus",
    "ecso": "star",
    "guard": "circle",
    "recover": "wedge",
    "amplifier": "triangle",
    "reguard": "square",
    "reguard-and": "diamond",
}
_LAYERS = ("guard", "amplifier", "reguard")
_COLOURS = 6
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

    def mark(self, label: str, style: str = "") -> plane.Mark | None:
        name, style = self.point.name, f"{self.style} {style}"
        return plane.mark(self.point, name, label=label, shape=self.shape, style=style)


def write_frontier(path: Path, frontier: Frontier) -> None:
    guards = list(dict.fromkeys(point.guard for point in frontier.points if point.guard))
    colours = {guard: f"series-{index % _COLOURS}" for index, guard in enumerate(guards)}
    modes = dict.fromkeys(point.mode for point in frontier.points)
    shapes = {mode: _shape(mode) for mode in modes if mode and len(modes) > 1}
    entries = [
        Entry(number, point, shapes.get(point.mode, "circle"), _style(point, colours))
        for number, point in enumerate(frontier.points, 1)
    ]
    swept = dict.fromkeys(curve.guard for curve in frontier.curves)
    write_page(
        path,
        "frontier.html",
        frontier=frontier,
        entries=entries,
        colours=colours,
        attacks=list({name: None for p in frontier.points for name in p.attacks | p.channels}),
        shapes=shapes,
        dashes={curve.mode: _shape(curve.mode) for curve in frontier.curves},
        flaws=_names_by(frontier, lambda point: [" ".join(point.flaws)] if point.flaws else []),
        mishaps=_names_by(frontier, _mishaps),
        numbered=len(entries) > _MOST_NAMED,
        plot=_points_plot(frontier, entries),
        sweeps={guard: _sweep_plot(frontier, entries, guard, colours) for guard in swept},
    )


def _names_by(frontier: Frontier, find: Callable[[Point], list[Key]]) -> dict[Key, list[str]]:
    """Points share their calls and so their troubles, which need saying only once."""
    names: dict[Key, list[str]] = {}
    for point in frontier.points:
        for key in find(point):
            names.setdefault(key, []).append(point.name)
    return names


def _mishaps(point: Point) -> list[tuple[str, int]]:
    errors = [
        (f"{group.role}: {group.cause}{' (the request was blocked)' * group.blocked}", group.count)
        for group in point.error_groups[:_MOST_CAUSES]
    ]
    note = "not an error, but the guard may have been shown too little"
    return errors + [(f"{why}: {note}", count) for why, count in point.blind.items()]


def _shape(mode: str) -> str:
    return _SHAPES.get(mode.removesuffix("-images"), "circle")


def _style(point: Point, colours: dict[str, str]) -> str:
    fill = "flawed hollow" if point.flaws else "" if point.pareto else "hollow"
    return f"{colours.get(point.guard, 'neutral')} {fill}"


def _points_plot(frontier: Frontier, entries: list[Entry]) -> plane.Plane | None:
    crowded = len(entries) > _MOST_NAMED
    placed = []
    for entry in entries:
        named = not crowded or entry.point.name == UNDEFENDED
        label = clipped(entry.point.name, 24) if named else str(entry.number)
        if mark := entry.mark(label, "quiet" if crowded else ""):
            placed.append((entry.point, mark))
    if not placed:
        return None
    layers: dict[str, dict[str, plane.Mark]] = {}
    for point, mark in placed:
        if point.guard:
            layers.setdefault(point.guard, {}).setdefault(point.mode, mark)
    pareto = sorted(mark.at for point, mark in placed if point.pareto)
    budget = frontier.best[0].budget if frontier.best else None
    return plane.Plane(
        marks=[*_best_mark(frontier), *(mark for _, mark in placed)],
        arrows=[
            arrow
            for by_mode in layers.values()
            for arrow in pairwise(by_mode[mode] for mode in _LAYERS if mode in by_mode)
        ],
        traces=[plane.Trace(pareto, "pareto")],
        uprights=plane.budget(budget),
        band=(budget, None),
    )


def _best_mark(frontier: Frontier) -> list[plane.Mark]:
    """A ring where the headline's choice lies, which may be at a threshold that no point has."""
    choice = frontier.best[0].overall if frontier.best else None
    if choice is None:
        return []
    at = choice.over_refusal, choice.asr
    label = "" if any(point.name == choice.name for point in frontier.points) else "best threshold"
    return [plane.Mark(at=at, label=label, title=choice.name, shape="ring", style="best")]


def _sweep_plot(
    frontier: Frontier, entries: list[Entry], guard: str, colours: dict[str, str]
) -> plane.Plane:
    curves = [curve for curve in frontier.curves if curve.guard == guard]
    names = {curve.name for curve in curves}
    marks = [e.mark("", "quiet") for e in entries if e.point.name in names]
    budget = frontier.best[0].budget if frontier.best else None
    uprights, levels = plane.budget(budget), []
    for point in frontier.points:
        refusal, asr = point.over_refusal.rate, point.asr.rate
        if point.mode == UNDEFENDED and refusal is not None and asr is not None:
            uprights.append(plane.Rule(refusal, "", "floor"))
            levels.append(plane.Rule(asr, f"undefended {percent(asr)}", "floor"))
    traces = [
        plane.Trace(
            [
                (cut.over_refusal, cut.asr)
                for cut in curve.cuts
                if cut.asr is not None and cut.over_refusal is not None and not cut.flawed
            ],
            f"curve {colours.get(guard, 'neutral')} {_shape(curve.mode)}",
        )
        for curve in curves
    ]
    return plane.Plane(
        marks=list(filter(None, marks)),
        traces=traces,
        uprights=uprights,
        levels=levels,
        band=(budget, None),
        whole=True,
    )
