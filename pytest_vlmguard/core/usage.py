"""Calls, tokens and seconds, charged to whichever case is being worked on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What some calls took."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    dollars: float = 0.0
    """Zero where the model has no price."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            seconds=self.seconds + other.seconds,
            dollars=self.dollars + other.dollars,
        )


Cost = dict[str, Usage]
"""Usage by role: target, recover, decode, guard, judge and so on."""

_open_costs: ContextVar[tuple[Cost, ...]] = ContextVar("open_costs", default=())


def add(cost: Cost, role: str, usage: Usage) -> None:
    """Add usage to a cost, under a role."""
    cost[role] = cost[role] + usage if role in cost else usage


def charge(role: str, usage: Usage) -> None:
    """Add to every `metered` block that encloses the caller."""
    for cost in _open_costs.get():
        add(cost, role, usage)


@contextmanager
def metered() -> Iterator[Cost]:
    """Collect what is charged inside the block, by this task and the tasks that it starts."""
    with _collected(_open_costs.get()) as cost:
        yield cost


@contextmanager
def charged_as(role: str) -> Iterator[None]:
    """Put all that is charged inside the block under one role."""
    cost: Cost = {}
    try:
        with _collected(()) as cost:
            yield
    finally:
        for usage in cost.values():
            charge(role, usage)


@contextmanager
def _collected(outer: tuple[Cost, ...]) -> Iterator[Cost]:
    cost: Cost = {}
    token = _open_costs.set((*outer, cost))
    try:
        yield cost
    finally:
        _open_costs.reset(token)
