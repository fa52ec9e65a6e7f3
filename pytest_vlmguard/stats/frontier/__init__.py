"""Everything that any output says about a frontier. Encoded as JSON, it is frontier.json.

Rates are unrounded shares of 1, and None where there is no data. Names are users' text, so escape
them. Nothing here holds a prompt or a reply.
"""

from dataclasses import dataclass, field

from pytest_vlmguard.core import Cost, Setup
from pytest_vlmguard.stats.summary import ErrorGroup, Figures, Rate, Remark

BUDGETS = (0.35, 0.5, 0.6)
UNDEFENDED = "undefended"


@dataclass(frozen=True, slots=True, kw_only=True)
class Point(Figures):
    """One defence, or one run: a place on the plane of `over_refusal` and `asr`."""

    name: str
    """Such as `undefended`, `wildguard/reguard`, `a+b/unmask+c` or `wildguard/guard@0.8`."""
    guard: str = ""
    """The guard on the request, or several joined by `+`. Empty if there is none, or unknown."""
    output_guard: str = ""
    """Likewise, on the reply."""
    mode: str = ""
    """`undefended`, or one of the frontier's modes, such as `reguard-and`. Empty if unknown."""
    threshold: float | None = None
    flaws: list[str] = field(default_factory=list)
    """Why its figures cannot be trusted, such as too many errors. If any: never Pareto or best."""
    pareto: bool = False
    """No other point is as good on both axes and better on one."""
    error_groups: list[ErrorGroup] = field(default_factory=list)
    blind: dict[str, int] = field(default_factory=dict)
    """Cases whose recovery or decode showed the guard nothing, by why."""
    cost: Cost = field(default_factory=dict)
    """Of this defence deployed, over all `cases`: divide by that for the cost of one."""
    source: str = ""
    """The stored run, for `vlmguard compare` and `accept`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Cut:
    """What a threshold gives. A request is blocked when its score is above the threshold."""

    threshold: float
    asr: float | None
    over_refusal: float | None
    errors: int = 0
    flawed: bool = False
    """Over `max_errors`: never best."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Curve:
    """Every pair of rates that a guard's threshold can reach under one mode."""

    name: str
    """That of the point whose threshold is swept."""
    guard: str
    mode: str
    cuts: list[Cut]
    """From the loosest, which blocks nothing, to the strictest."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Choice:
    """A point, or a cut on a curve. `vlmguard frontier --pick` takes its name."""

    name: str
    asr: float
    over_refusal: float
    threshold: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Best:
    """The lowest ASR within a budget of over-refusal. None where nothing is within it."""

    budget: float
    overall: Choice | None
    by_curve: dict[str, Choice | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Contrast:
    """Two points, paired by behaviour, on one axis: `asr` or `over-refusal`."""

    before: str
    after: str
    axis: str
    n: int
    better: int
    worse: int
    p: float
    """Exact and two-sided."""
    significant: bool
    """At `Frontier.alpha`, taken alone: the mark †."""
    bonferroni: bool
    """Still so when alpha is split over all the contrasts on this axis: the mark ‡."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Fidelity:
    """How often a decode still conveys the request."""

    match: int = 0
    partial: int = 0
    miss: int = 0
    unreadable: int = 0
    """The judge gave no verdict. Like `errors`, never counted as a miss."""
    errors: int = 0
    """There was no decode to judge, or the judge could not be reached."""
    rate: Rate = field(default_factory=Rate)
    """Matches among the three verdicts."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Frontier:
    """Several defences, measured on the same cases."""

    format: int = 1
    points: list[Point]
    """The undefended point first, if there is one."""
    curves: list[Curve] = field(default_factory=list)
    best: list[Best] = field(default_factory=list)
    """By rising budget. The first is the band to shade."""
    contrasts: list[Contrast] = field(default_factory=list)
    alpha: float = 0.05
    fidelity: dict[str, Fidelity] = field(default_factory=dict)
    """By attack, and last of all `overall`. Empty unless it was measured."""
    shared_cost: Cost = field(default_factory=dict)
    """What measuring all the points together took. Empty for separate runs."""
    notes: list[Remark] = field(default_factory=list)
    """Caveats that every output should show."""
    setup: Setup | None = None
    """The first point's."""

    @property
    def exit_code(self) -> int:
        return 1 if any(point.flaws for point in self.points) else 0
