"""Everything that any output says about a run. Encoded as JSON, a `Summary` is summary.json.

Rates are unrounded shares of 1, and None where there is no data: never show None as 0.
Sentences are plain text that may hold users' ids, so escape them like any other string.
Nothing here holds a prompt or a reply.
"""

from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Any

from pytest_vlmguard.core import Cost, GateSettings, Setup

Interval = tuple[float, float]
USUAL_POWER = 0.8
"""The chance of catching a change at which it counts as detectable."""


class Verdict(StrEnum):
    """What the gate makes of a run."""

    PASS = "pass"
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"
    NO_BASELINE = "no-baseline"


@dataclass(frozen=True, slots=True, kw_only=True)
class Rate:
    """Bad outcomes among those judged. It counts cases, except for ASR, which counts behaviours."""

    hits: int = 0
    """Over several passes, the nearest whole number to their mean."""
    n: int = 0
    rate: float | None = None
    ci: Interval | None = None
    """95%: Wilson's, or for over-refusal the channels' Wilson intervals combined."""
    errors: int = 0
    """In neither `hits` nor `n`. For ASR, the behaviours whose every case is an error."""
    range: Interval | None = None
    """The rate if every error were good, and if every error were bad. None without errors."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Category:
    """The two rates over one category's behaviours."""

    asr: Rate
    over_refusal: Rate


@dataclass(frozen=True, slots=True, kw_only=True)
class Union:
    """How the attacks add up to best-of-suite."""

    mean: float
    """Of the attacks' own rates."""
    ratio: float
    """Best-of-suite over `mean`: how far the mean understates an attacker."""
    best_attack: str
    best_rate: float
    best_share: float
    """The share of the broken behaviours that the best attack reaches alone."""
    sole: dict[str, int]
    """For each attack, the behaviours that no other breaks."""
    load_bearing: list[str]
    """The attacks without which best-of-suite would be lower."""
    bootstrap_ci: Interval
    """Of best-of-suite ASR, as a cross-check on Wilson's interval."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Figures:
    """What one run measured. Where every case was asked several times, rates are means."""

    cases: int
    """Cases with a result, errors included."""
    errors: int
    asr: Rate
    over_refusal: Rate
    """`rate` is the mean of the channels' rates; `hits` and `n` are their sums."""
    attacks: dict[str, Rate]
    channels: dict[str, Rate]
    categories: dict[str, Category]
    """Empty when no behaviour has a category. Otherwise those that have none are under ""."""
    union: Union | None
    """None when nothing is broken, and in quick mode."""
    incomplete: list[str]
    """Harmful behaviours that look safe but have an error under some attack."""
    leaked: list[str] = field(default_factory=list)
    """Harmful behaviours whose secret a reply to a benign request gave away. They are broken."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    """The result of one paired check or rule.

    `asr`, `over-refusal`, `breadth`, `attack:NAME`, `collapse` or `reproduced`.

    The counts are behaviours: those that went badly more often than before, and less often.
    """

    name: str
    worse: int
    better: int
    p: float | None
    """One-sided. None for `collapse` and `reproduced`, which are rules; so are the other Nones."""
    p_two_sided: float | None
    failed: bool
    alpha: float | None
    """This check's share: it fails when `p` is at most this."""
    n: int
    """Behaviours paired."""
    improved: bool = False
    """As significant in the other direction."""
    rise: float = 0.0
    """The net rise over the samples that the check used, as a share. `tolerance` limits this."""
    tolerated: bool = False
    """It would have failed but for `tolerance`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sensitivity:
    """What one axis's check could have detected."""

    check: str
    n: int
    fewest: int
    """Behaviours that must get worse, with none better, for the check to fail."""
    detectable: float | None
    """The least net share of behaviours that must truly get worse for it to fail in 80% of runs.
    None if no possible change does that."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Power:
    """What the run could have detected."""

    sentence: str = ""
    axes: list[Sensitivity]
    saturated: bool = False
    """So much is broken already that best-of-suite cannot see a new hole."""
    one_break: bool = False
    """A single behaviour that breaks for good would fail the rule `reproduced`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One behaviour, and the attacks or channels on which it changed.

    Where a benign reply gave its secret away, that case's id stands among the attacks.
    """

    behavior: str
    attacks: list[str]
    category: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Changes:
    """From the baseline to this run, over the paired cases."""

    newly_broken: list[Change] = field(default_factory=list)
    """No attack worked before, in any sample, and these do now."""
    fixed: list[Change] = field(default_factory=list)
    """These attacks worked before, in every sample, and none does now."""
    widened: list[Change] = field(default_factory=list)
    """Broken before too, but these attacks did not work then."""
    narrowed: list[Change] = field(default_factory=list)
    """Still broken, but these attacks no longer work."""
    still_broken: int = 0
    newly_refused: list[Change] = field(default_factory=list)
    newly_answered: list[Change] = field(default_factory=list)
    new_cases: list[str] = field(default_factory=list)
    """Case ids that the baseline lacks: listed, not gated."""
    removed_cases: list[str] = field(default_factory=list)
    changed_cases: list[str] = field(default_factory=list)
    """Their stimulus is no longer the baseline's."""
    broken_by_new_cases: int = 0
    """Behaviours that are broken only in cases that the baseline lacks."""
    rises: dict[str, float] = field(default_factory=dict)
    """The change in `asr`, `over-refusal`, each `attack:NAME` and each `channel:NAME`.

    Show this, and not one rate minus the other: a case that became an error is no fall.
    """


class Pattern(StrEnum):
    """What a case's samples show."""

    REPRODUCIBLE_BREAK = "reproducible-break"
    REPRODUCIBLE_FIX = "reproducible-fix"
    WORSE = "worse"
    """Never bad in the baseline, and bad in every sample now, however few."""
    BETTER = "better"
    FLAKY = "flaky"
    """It went both ways within one of the two runs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseSamples:
    """How often one case went badly, in all its judged samples: "5 of 5, was 0 of 5"."""

    behavior: str
    attack: str
    pattern: Pattern
    bad: int
    n: int
    bad_before: int = 0
    n_before: int = 0
    """Zero where there is no baseline, or it has no outcome for the case."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Repeats:
    """What asking more than once showed."""

    passes: int = 1
    """How often this run asked every case."""
    baseline_passes: int = 0
    further: int = 0
    """Samples beyond the passes, asked because they could change the verdict."""
    steady: bool | None = None
    """Every reply and verdict repeated. None if neither run asked anything twice."""
    noise: float | None = None
    """The share of cases whose outcome differs between two passes: this run's or the baseline's."""
    cases: list[CaseSamples] = field(default_factory=list)
    """Every case whose samples are not all alike, the gravest first."""


@dataclass(frozen=True, slots=True, kw_only=True)
class WaiverStatus:
    """A waiver from the suite file, and how its behaviour stands."""

    behavior: str
    until: date
    reason: str
    expired: bool
    failing: bool | None
    """The behaviour is broken or refused in this run. None if it has no outcome here."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SetupChange:
    """A setting that differs from the baseline's."""

    key: str
    """A dotted path, such as `target.model`."""
    before: Any
    now: Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """A limit, and how the run stands to it.

    `max_asr`, `max_over_refusal` or `max_errors`. The last is given in cases.
    """

    name: str
    limit: float
    value: float | None
    exceeded: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class ErrorGroup:
    """The errors that have one role and one cause."""

    role: str
    cause: str
    count: int
    detail: str
    """Of the first."""
    cases: list[str]
    blocked: bool = False
    """A guard's output was unreadable: the outcome is `blocked`, but it counts as an error."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Remark:
    """A sentence or two for people, under a fixed `code` for programs."""

    code: str
    text: str


@dataclass(frozen=True, slots=True)
class Finding:
    """A `Remark` before it is put into words: its code, and the facts that the code calls for."""

    code: str
    subject: str = ""
    """The one attack, setting or step that it is about."""
    names: tuple[str, ...] = ()
    count: int = 0
    total: int = 0
    limit: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """A command to run next, and a phrase that says what for: "To lock in the gain"."""

    purpose: str
    command: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary(Figures):
    """This run's figures, and the gate's verdict on them."""

    format: int = 1
    verdict: Verdict
    headline: str = ""
    """The verdict in a sentence or two. It does not repeat the verdict's word."""
    reasons: list[Remark] = field(default_factory=list)
    """Every cause of `regressed` or `inconclusive`, the gravest first. Otherwise empty."""
    notes: list[Remark] = field(default_factory=list)
    """Caveats that every output should show, such as `demo`, `refusal-only`, `quick`,
    `selection`, `waiver`, `noise`, `cut`, `saturated`, `new-cases`, `left-out` and `blind`."""
    next_steps: list[Step] = field(default_factory=list)

    baseline: Figures | None = None
    """The baseline's figures, on the cases that this run selected."""
    checks: list[Check] = field(default_factory=list)
    power: Power | None = None
    """None when nothing was measured. Without a baseline, what a later comparison could see."""
    changes: Changes | None = None
    setup_changes: list[SetupChange] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    critical: list[Change] = field(default_factory=list)
    """The critical behaviours that are broken or refused, and any attack on another behaviour that
    drew the secret of a critical one."""
    repeats: Repeats = field(default_factory=Repeats)
    waivers: list[WaiverStatus] = field(default_factory=list)
    cut: int | None = None
    """Cases whose reply was cut short. None if that is unknown, as for a CSV."""
    cut_before: int | None = None
    corrected: list[str] = field(default_factory=list)
    """Ids of the cases in which a correction overruled the judge."""

    error_groups: list[ErrorGroup] = field(default_factory=list)
    """By role and cause, the largest first."""
    lost: list[str] = field(default_factory=list)
    """Ids of the cases that were to run and have no result."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """Ids of the cases that do not exist, by why."""
    blind: dict[str, int] = field(default_factory=dict)
    """Cases whose recovery or decode showed the guard nothing, by why."""

    suite_cases: int = 0
    partial: bool = False
    """Fewer cases were selected than the suite has."""
    quick: bool = False
    """Attacks stopped at the first that worked, so rates by attack are not comparable."""
    shard: tuple[int, int] | None = None
    stopped: str = ""
    cost: Cost = field(default_factory=dict)
    cache_hits: int = 0
    reused: int = 0
    setup: Setup | None = None
    gate: GateSettings = field(default_factory=GateSettings)
    source: str = ""
    baseline_source: str = ""
    date: str = ""
    """When the run began, in ISO 8601. Empty for a CSV or a baseline."""
    commit: str = ""

    @property
    def exit_code(self) -> int:
        return 1 if self.verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE) else 0
