"""A target that is a model: it has an identity, and must be started and closed."""

from collections.abc import Callable
from typing import Any, Protocol

from pytest_vlmguard.core import DEFAULT_OPTIONS, Conversation, Options, Reply, Target
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.settings import ModelSettings


class Model(Target, Protocol):
    """A model, alone or inside wrappers."""

    @property
    def identity(self) -> dict[str, Any]:
        """`model` (the name) and the settings that shape replies. No address, key or prompt."""

    @property
    def address(self) -> str:
        """Where it is served, in a form that is safe to print."""

    @property
    def chat_endpoint(self) -> Endpoint | None:
        """Once it has started, its server, if that speaks OpenAI's chat protocol."""

    async def start(self) -> None:
        """Load weights, start a server or look up a name. Raise `UsageError` if that fails.

        `identity` is complete afterwards. A call starts the model if nothing has.
        """

    async def close(self) -> None:
        """Free what `start` took. A later call starts the model again."""


class Wrapper:
    """A model around another. A subclass overrides `__call__`."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __repr__(self) -> str:
        return repr(self.model)

    @property
    def identity(self) -> dict[str, Any]:
        return self.model.identity

    @property
    def address(self) -> str:
        return self.model.address

    @property
    def chat_endpoint(self) -> Endpoint | None:
        return self.model.chat_endpoint

    async def start(self) -> None:
        await self.model.start()

    async def close(self) -> None:
        await self.model.close()

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        return await self.model(conversation, options)


OpenModel = Callable[[str, ModelSettings], Model]
"""Gives the model for a role: `connect`, or a run's `ModelPool.open`."""
