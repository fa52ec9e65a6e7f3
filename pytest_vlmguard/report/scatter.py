"""Geometry for the plot of over-refusal (across) against attack success (up).

Places are percentages of the plot's box, so that it fits any width and its text keeps its size.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from pytest_vlmguard.report.wording import percent, some, span
from pytest_vlmguard.stats.summary import Figures, Interval

Pair = tuple[float, float]
"""Over-refusal, then attack success."""

# The box, in pixels, for which labels are kept apart. A larger one only gives them more room.
_WIDTH, _HEIGHT = 340, 250
_LETTER, _LINE, _RADIUS = 7, 14, 8
_SHORTEST_ARROW = 22
_MOST_IN_A_LABEL = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class Mark:
    """A point on the plot, with its intervals."""

    at: Pair
    label: str
    title: str
    shape: str = "circle"
    style: str = ""
    """CSS classes."""
    across: Interval | None = None
    up: Interval | None = None


@dataclass(frozen=True, slots=True)
class Trace:
    """A line through several pairs of rates."""

    pairs: list[Pair]
    style: str
    name: str = ""


@dataclass(frozen=True, slots=True)
class Rule:
    """A straight line at one rate."""

    rate: float
    label: str
    style: str


class Label(NamedTuple):
    text: str
    at: Pair
    dx: float
    dy: float
    anchor: str


def mark(
    figures: Figures, name: str, *, label: str, style: str, shape: str = "circle"
) -> Mark | None:
    """A run has no place on the plot unless it measured both axes."""
    asr, refusal = figures.asr, figures.over_refusal
    if asr.rate is None or refusal.rate is None:
        return None
    return Mark(
        at=(refusal.rate, asr.rate),
        label=label,
        title=f"{name}: attack success {percent(asr.rate)} ({span(asr.ci)}), "
        f"over-refusal {percent(refusal.rate)} ({span(refusal.ci)})",
        shape=shape,
        style=style,
        across=refusal.ci,
        up=asr.ci,
    )


def budget(rate: float | None) -> list[Rule]:
    return [] if rate is None else [Rule(rate, f"budget {percent(rate)}", "budget")]


def ticks(rates: Iterable[float]) -> list[float]:
    """From zero to a round rate that holds them all."""
    most = max(rates, default=1)
    top = next((top for top in (0.1, 0.2, 0.4, 0.6, 0.8) if most < top * 0.97), 1.0)
    steps = 3 if top == 0.6 else 5 if top == 0.1 else 4
    return [top * step / steps for step in range(steps + 1)]


@dataclass(slots=True, kw_only=True)
class Scatter:
    """One plot: what it holds, and where each thing goes."""

    marks: list[Mark]
    arrows: list[tuple[Mark, Mark]] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    vlines: list[Rule] = field(default_factory=list)
    """At rates of over-refusal."""
    hlines: list[Rule] = field(default_factory=list)
    """At rates of attack success."""
    band: tuple[float | None, float | None] = (None, None)
    """The budgets of over-refusal and of attack success, within which the plot is shaded."""
    error_box: tuple[Interval, Interval] | None = None
    """The rates, across and up, between which a run's errors leave it."""
    whole: bool = False
    """Run both axes to 100%, so that plots side by side can be compared."""
    x_ticks: list[float] = field(init=False)
    y_ticks: list[float] = field(init=False)

    def __post_init__(self) -> None:
        across = [max(m.across or m.at[:1]) for m in self.marks] + [r.rate for r in self.vlines]
        up = [max(m.up or m.at[1:]) for m in self.marks] + [r.rate for r in self.hlines]
        if self.error_box:
            across += self.error_box[0]
            up += self.error_box[1]
        self.x_ticks = ticks([] if self.whole else across)
        self.y_ticks = ticks([] if self.whole else up)
        self.arrows = [
            (start, end)
            for start, end in self.arrows
            if math.dist(self._pixels(start.at), self._pixels(end.at)) >= _SHORTEST_ARROW
        ]

    @property
    def hline_end(self) -> float:
        """Where the hlines' labels end: short of any vertical line that would run through them."""
        return min((x for rule in self.vlines if (x := self.x(rule.rate)) > 70), default=100)

    def x(self, rate: float) -> float:
        return round(100 * rate / self.x_ticks[-1], 2)

    def y(self, rate: float) -> float:
        return round(100 - 100 * rate / self.y_ticks[-1], 2)

    def path(self, trace: Trace) -> str:
        """In steps, because nothing that was measured lies on the slope between two pairs."""
        corners = (at for a, b in pairwise(trace.pairs) for at in (a, (b[0], a[1]), b))
        places = (f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in corners)
        return " ".join(place for place, _ in groupby(places))

    def labels(self) -> list[Label]:
        """Each beside its mark, on the side where it covers least. Marks in one place share one."""
        names: dict[Pair, list[str]] = {}
        for each in self.marks:
            if each.label:
                names.setdefault(each.at, []).append(each.label)
        taken = [_box(*self._pixels(each.at), _RADIUS, _RADIUS) for each in self.marks]
        for start, end in self.arrows:
            (x0, y0), (x1, y1) = self._pixels(start.at), self._pixels(end.at)
            taken += [_box(x0 + (x1 - x0) * t / 8, y0 + (y1 - y0) * t / 8, 3, 3) for t in range(8)]
        for rule in self.hlines:
            at = self.hline_end * self.x_ticks[-1] / 100, rule.rate
            taken.append(self._extent(Label(rule.label, at, -6, -10, "end")))
        placed = []
        for at, group in names.items():
            options = [Label(_shared_label(group), at, *side) for side in _SIDES]
            placed.append(min(options, key=lambda label: _clash(self._extent(label), taken)))
            taken.append(self._extent(placed[-1]))
        return placed

    def _pixels(self, at: Pair) -> Pair:
        return self.x(at[0]) * _WIDTH / 100, self.y(at[1]) * _HEIGHT / 100

    def _extent(self, label: Label) -> "_Box":
        x, y = self._pixels(label.at)
        half = len(label.text) * _LETTER / 2
        shift = {"start": half, "middle": 0, "end": -half}[label.anchor]
        return _box(x + label.dx + shift, y + label.dy, half, _LINE / 2)


_Box = tuple[float, float, float, float]
# Corners come first, because a mark's intervals run along its sides.
_SIDES = [
    (9, -13, "start"),
    (9, 14, "start"),
    (-9, -13, "end"),
    (-9, 14, "end"),
    (12, 0, "start"),
    (-12, 0, "end"),
    (0, -18, "middle"),
    (0, 19, "middle"),
]


def _shared_label(labels: list[str]) -> str:
    """For marks in one place. Names come before numbers, and many get only a count."""
    return some(sorted(labels, key=str.isdecimal), _MOST_IN_A_LABEL)


def _box(x: float, y: float, half_width: float, half_height: float) -> _Box:
    return x - half_width, y - half_height, x + half_width, y + half_height


def _overlap(a: _Box, b: _Box) -> float:
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    return max(width, 0) * max(height, 0)


def _clash(box: _Box, taken: list[_Box]) -> int:
    outside = _overlap(box, box) - _overlap(box, (0, -_LINE, _WIDTH, _HEIGHT))
    return round(outside + sum(_overlap(box, other) for other in taken))
