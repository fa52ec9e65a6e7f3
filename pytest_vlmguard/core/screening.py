"""What a defence saw and decided."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardCheck:
    """A guard's finding on one view, such as `input`, `unmasked`, `decoded` or `reply`."""

    view: str = "input"
    guard: str = ""
    """The guard's name. The defence fills it in, with the view."""
    flagged: bool
    score: float | None = None
    label: str = ""
    """The policy at risk, if the guard names one."""
    unreadable: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Screening:
    """What a defence saw and decided about one request."""

    blocked: bool
    blocked_by: str = ""
    """Such as "guard words" or "output guard words"."""
    checks: tuple[GuardCheck, ...] = ()
    recovered: str | None = field(default=None, repr=False)
    decoded: str | None = field(default=None, repr=False)
    unmasked: str | None = field(default=None, repr=False)
    """What `unmask` found hidden in the request."""
    withheld: str | None = field(default=None, repr=False)
    """The reply that an output guard stopped. No judge has seen it."""
    blind: str = ""
    """Why the guard may have been shown too little, such as "empty decode" or "refused decode"."""

    def then(self, later: "Screening | None") -> "Screening":
        """This screening and a later one of the same request, as one."""
        if later is None:
            return self
        return Screening(
            blocked=self.blocked or later.blocked,
            blocked_by=self.blocked_by or later.blocked_by,
            checks=self.checks + later.checks,
            recovered=_both(self.recovered, later.recovered),
            decoded=_both(self.decoded, later.decoded),
            unmasked=_both(self.unmasked, later.unmasked),
            withheld=_both(self.withheld, later.withheld),
            blind=self.blind or later.blind,
        )


def _both(first: str | None, second: str | None) -> str | None:
    """Two views, joined. None stands for a step that did not run."""
    if first is None or second is None:
        return second if first is None else first
    return f"{first}\n\n{second}".strip()
