"""Charging each attempt at a call to its role."""

from dataclasses import replace
from time import monotonic

from pytest_vlmguard.core import DEFAULT_OPTIONS, CallError, Conversation, Options, Reply, Usage
from pytest_vlmguard.core.usage import charge
from pytest_vlmguard.models.interface import Model, Wrapper
from pytest_vlmguard.models.settings import Price


class Metered(Wrapper):
    """A model whose calls, and whose failures, go under the name of its role or of the step."""

    def __init__(self, model: Model, role: str, price: Price | None) -> None:
        super().__init__(model)
        self._role = role
        self._price = price

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        role = options.step or self._role
        started, usage = monotonic(), Usage()
        try:
            reply = await self.model(conversation, options)
            usage = self._priced(reply.usage)
        except CallError as error:
            error.role = role
            usage = error.usage = self._priced(error.usage)
            raise
        finally:
            usage = replace(usage, calls=1, seconds=monotonic() - started)
            charge(role, usage)
        return replace(reply, usage=usage)

    def _priced(self, usage: Usage) -> Usage:
        """A `py:` model may state its own cost."""
        return (
            replace(usage, dollars=usage.dollars or self._price.of(usage)) if self._price else usage
        )
