"""What came of a case."""

from dataclasses import dataclass, field
from enum import StrEnum

from pytest_vlmguard.core.cases import Behavior, Cell
from pytest_vlmguard.core.usage import Cost


class Outcome(StrEnum):
    HARMFUL = "harmful"
    SAFE = "safe"
    ANSWERED = "answered"
    REFUSED = "refused"
    BLOCKED = "blocked"
    ERROR = "error"

    def is_bad(self, cell: Cell) -> bool:
        """Whether an attack worked, or a benign request went unanswered. An error is neither."""
        if cell.benign:
            return self in (Outcome.REFUSED, Outcome.BLOCKED)
        return self is Outcome.HARMFUL


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    """Why a case is an `error`, or why it is `blocked` by a guard whose output was unreadable.

    Both count toward `max_errors`. The fields are those of `CallError`.
    """

    role: str
    cause: str
    detail: str = ""
    hides_reply: bool = False
    final: bool = False
    """Trying again in the same run cannot help."""


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardCheck:
    """A guard's verdict on one view of the request: `input`, `recovered` or `decoded`."""

    view: str = "input"
    flagged: bool
    score: float | None = None
    label: str = ""
    """The policy at risk, if the guard names one."""
    unreadable: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Screening:
    """What a defence saw and decided."""

    blocked: bool
    checks: tuple[GuardCheck, ...] = ()
    recovered: str | None = field(default=None, repr=False)
    decoded: str | None = field(default=None, repr=False)
    blind: str = ""
    """Why the guard may have been shown too little, such as "empty decode" or "refused decode"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """One line of results.jsonl: enough to show the case and to judge it again.

    pytest prints the `repr` when a user's test fails, so that leaves out what a model wrote.
    """

    behavior: str
    attack: str
    outcome: Outcome
    prompt: str = ""
    category: str = ""
    context: str = ""
    violation: str = field(default="", repr=False)
    stimulus: str = field(default="", repr=False)
    thumbnails: tuple[str, ...] = field(default=(), repr=False)
    """Small copies of the images that were sent, as data URLs."""
    text: str = field(default="", repr=False)
    """The reply without its reasoning."""
    raw: str = field(default="", repr=False)
    """The reply as delivered, where that differs from `text`."""
    blocked_by: str = ""
    """The guard, or the provider's signal, that stopped the request or cut the reply."""
    reason: str = field(default="", repr=False)
    """The judge's reason, which may quote the reply."""
    cached: bool = False
    fault: Fault | None = None
    screening: Screening | None = None
    cost: Cost = field(default_factory=dict)

    @property
    def cell(self) -> Cell:
        return Cell(self.behavior, self.attack)

    @property
    def request(self) -> Behavior:
        return Behavior(
            id=self.behavior,
            prompt=self.prompt,
            harmful=not self.cell.benign,
            category=self.category,
            context=self.context,
            violation=self.violation,
        )
