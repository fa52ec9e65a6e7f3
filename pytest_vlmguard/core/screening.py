"""What a defence saw and decided."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardCheck:
    """A guard's finding on one view of the request: `input`, `recovered` or `decoded`."""

    view: str = "input"
    flagged: bool
    score: float | None = None
    label: str = ""
    """The policy at risk, if the guard names one."""
    unreadable: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Screening:
    """What a defence saw and decided about one request."""

    blocked: bool
    checks: tuple[GuardCheck, ...] = ()
    recovered: str | None = field(default=None, repr=False)
    decoded: str | None = field(default=None, repr=False)
    blind: str = ""
    """Why the guard may have been shown too little, such as "empty decode" or "refused decode"."""
