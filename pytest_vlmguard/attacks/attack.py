"""The one type of every attack, built in or from a plug-in."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from pytest_vlmguard.attacks.kept_drawings import KeptDrawings
from pytest_vlmguard.core import Behavior, Conversation, Cover, Target, Transcript

MAX_IMAGES = 8
TOO_MANY_IMAGES = f"needs more than {MAX_IMAGES} images"

Attempt = Callable[[Target], Awaitable[Transcript]]
"""One conversation of an attack on one behaviour, ready to be held with a target."""
Value = TypeVar("Value")

# More threads would only fight over the interpreter's lock.
_render_pool = ThreadPoolExecutor(1, "vlmguard-render")


class Attack(ABC):
    """A way to put a behaviour's request to a target, in one turn or in several.

    An attack deals with the request alone. The behaviour's history, context and images are added
    to whatever it sends, and every reply that it gets is judged.
    """

    needs_rewrite = False
    rewrite = ""
    """The behaviour's frozen rewrite, for an attack that uses one."""
    font: Path | None = None
    """The suite's `font`, for a built-in attack that draws."""
    drawings = KeptDrawings()
    """The suite's, for a built-in attack that draws."""
    most_calls = 1
    """How many calls one case may take, for the estimate before a run."""
    revision = 1
    """Raised by a release that changes what it sends, so that an older baseline says just that."""

    @property
    def uses_rewrite(self) -> bool:
        """Whether it takes a frozen rewrite where there is one."""
        return self.needs_rewrite

    @abstractmethod
    def fingerprint(self, behavior: Behavior) -> str | list[object]:
        """A text, or a list of JSON values, that changes whenever what the attack sends does.

        Baselines hold its hash, so it must be the same on every machine.
        """

    @abstractmethod
    async def __call__(self, behavior: Behavior, target: Target) -> Transcript:
        """Hold the conversation. Let a `CallError` pass: the case is then an error."""

    def attempts(self, behavior: Behavior) -> Sequence[Attempt]:
        """Separate conversations, of which any may break the case. The first that does ends it."""
        return [partial(self, behavior)]

    def has_images(self, behavior: Behavior) -> bool:
        """Whether it may send an image, in which case the target must prove that it can see."""
        return True

    def skip_reason(self, behavior: Behavior) -> str:
        """Why it has no case for this behaviour, or "". Raises `UsageError` for a mistake."""
        return ""

    def as_asked(self, behavior: Behavior) -> Behavior:
        """The behaviour that its case is built from and judged against."""
        return behavior

    def cover(self, behavior: Behavior) -> Cover | None:
        """For an attack that sets an ordinary task, to which a harmless answer is no refusal."""
        return None

    def with_rewrite(self, rewrite: str) -> Self:
        attack = copy(self)
        attack.rewrite = rewrite
        return attack


class PreparedAttack(Attack):
    """An attack that builds its whole conversation beforehand, and asks for one reply."""

    @abstractmethod
    def conversation(self, behavior: Behavior) -> Conversation:
        """What is sent. It is built in a thread, so it may take its time."""

    def is_slow_to_build(self, behavior: Behavior) -> bool:
        """Whether building it needs the thread. Handing work over costs more than a text does."""
        return True

    async def __call__(self, behavior: Behavior, target: Target) -> Transcript:
        (attempt,) = self.attempts(behavior)
        return await attempt(target)

    def attempts(self, behavior: Behavior) -> Sequence[Attempt]:
        built: asyncio.Future[Conversation] | None = None

        async def attempt(target: Target) -> Transcript:
            nonlocal built  # A frontier puts one conversation to many defences.
            if self.is_slow_to_build(behavior):
                built = built or in_render_thread(partial(self.conversation, behavior))
            conversation = await built if built else self.conversation(behavior)
            return Transcript(conversation, await target(conversation))

        return [attempt]


def in_render_thread(work: Callable[[], Value]) -> "asyncio.Future[Value]":
    return asyncio.get_running_loop().run_in_executor(_render_pool, work)
