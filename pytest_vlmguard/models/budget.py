"""The dollars that a run may spend."""

import asyncio
from collections.abc import Callable

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    CallError,
    Conversation,
    ErrorKind,
    FatalError,
    Options,
    Reply,
    Usage,
)
from pytest_vlmguard.core.text import dollars
from pytest_vlmguard.models.interface import Model, Wrapper


class Budget:
    """What has been spent, and what the calls in flight may yet cost.

    `stop` ends the run and lets those calls finish, since they are paid for.
    """

    def __init__(self, limit: float, stop: Callable[[FatalError], None]) -> None:
        self.stop = stop
        self._limit = limit
        self._spent = 0.0
        self._reserved = 0.0
        self._in_flight = self._ended = 0
        self._settled = asyncio.Condition()

    async def reserve(self, likely_cost: Callable[[], float | None]) -> float:
        """Wait until a call fits beside the others. One of unknown cost goes alone."""

        def amount() -> float:
            cost = likely_cost()
            return self._limit if cost is None else cost

        def fits() -> bool:
            # A preflight's calls are cheap, so a few calls say little of what many will cost.
            is_measured = self._in_flight < self._ended
            has_room = self._spent + self._reserved + amount() <= self._limit
            return not self._in_flight or (is_measured and has_room)

        async with self._settled:
            await self._settled.wait_for(fits)
            if self._spent + (likely_cost() or 0.0) > self._limit:
                spent, limit = dollars(self._spent), dollars(self._limit)
                detail = f"{spent} spent, and another call could pass {limit}"
                self.stop(FatalError("max_cost reached", detail))
                raise FatalError("run stopped", detail, kind=ErrorKind.NOT_SENT)
            self._in_flight += 1
            self._reserved += amount()
            return amount()

    async def settle(self, reserved: float, cost: float) -> None:
        self._spent += cost
        self._in_flight -= 1
        self._ended += 1
        self._reserved -= reserved
        async with self._settled:
            self._settled.notify_all()


class Budgeted(Wrapper):
    """A model with a price, each of whose calls is taken to cost as much as its dearest so far."""

    def __init__(self, model: Model, budget: Budget, role: str) -> None:
        super().__init__(model)
        self._budget = budget
        self._role = role
        self._dearest: float | None = None

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        reserved = await self._budget.reserve(lambda: self._dearest)
        cost = 0.0
        try:
            reply = await self.model(conversation, options)
            cost = self._cost(reply.usage, may_be_billed=bool(reply.text or reply.tool_calls))
            if not (_is_counted(reply.usage) or reply.blocked):
                self._budget.stop(self._cannot_enforce())
            return reply
        except CallError as error:
            cost = self._cost(error.usage, may_be_billed=error.hides_reply)
            raise
        finally:
            await self._budget.settle(reserved, cost)

    def _cost(self, usage: Usage, *, may_be_billed: bool) -> float:
        if not _is_counted(usage):  # A reply that timed out or broke off is billed all the same.
            return (self._dearest or 0.0) if may_be_billed else 0.0
        self._dearest = max(self._dearest or 0.0, usage.dollars)
        return usage.dollars

    def _cannot_enforce(self) -> FatalError:
        detail = (
            f"the {self._role} at {self.address} reports no token counts. Remove max_cost, and set "
            "max_calls instead"
        )
        return FatalError("max_cost cannot be enforced", detail)


def _is_counted(usage: Usage) -> bool:
    return bool(usage.input_tokens or usage.output_tokens or usage.dollars)
