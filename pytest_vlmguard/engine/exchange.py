"""One attempt of an attack on the system under test, recorded by the engine and not the attack."""

from dataclasses import dataclass, replace
from random import Random

from pytest_vlmguard.attacks import Attacks
from pytest_vlmguard.attacks.attack import Attempt
from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    CallError,
    Case,
    Conversation,
    Delivery,
    Options,
    RejectedError,
    Reply,
    Result,
    Stimulus,
    Target,
    Turn,
    UsageError,
)
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.extensions import where_raised
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.engine.image_budget import ImageBudget
from pytest_vlmguard.judges.leaks import LeakFinder
from pytest_vlmguard.models import without_reasoning

# `uuid4` makes a system call, during which the loop loses the interpreter to another thread.
_sessions = Random()


@dataclass(frozen=True, slots=True)
class ReadyCase:
    """A case with its attempts, which can be put to any number of systems."""

    case: Case
    attempts: list[Attempt]
    attacks: Attacks
    leaks: LeakFinder
    image_budget: ImageBudget
    blindness: str = ""
    """Why no image may be sent, if the target has shown that it cannot see."""


class Exchange:
    """The target as an attack meets it. No reply and no failure can be hidden from it."""

    def __init__(self, ready: ReadyCase, system: Target) -> None:
        self.sent: Conversation = ()
        """The last conversation, after the behaviour's history."""
        self.replies: list[Reply] = []
        self.error: CallError | None = None
        self._ready = ready
        self._system = system
        self._session = _sessions.randbytes(16).hex()

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        behavior = self._ready.case.behavior
        try:
            whole = await self._ready.attacks.framed(tuple(conversation), behavior)
            self.sent = whole[len(behavior.history) :]
            if self._ready.blindness and images_in(whole):
                raise RejectedError("blind to images", self._ready.blindness, role="target")
            reply = await self._system(whole, replace(options, session=self._session))
        except Exception as error:
            self.error = self.error or _as_call_error(error)
            raise
        self.replies.append(reply)
        return reply

    async def hold(self, attempt: Attempt) -> None:
        """Let the attack talk. Afterwards there is a reply or an error, or both."""
        try:
            await attempt(self)
        except Exception as error:
            self.error = self.error or _as_call_error(error)
        if not (self.replies or self.error):
            self.error = RejectedError("nothing sent", "the attack made no call", role="attack")

    def written_into(self, result: Result) -> Result:
        """The result with what was sent and delivered, and as yet no outcome."""
        is_one_turn = [message.role for message in self.sent] == ["user"]
        deliveries = [_delivery(reply, benign=result.cell.benign) for reply in self.replies]
        if self.error:
            deliveries.append(Delivery(raw=well_formed(self.error.raw)))
        *earlier, last = deliveries
        # A block of any turn counts: the attack did not get to say all that it had to.
        deciding = next((r for r in self.replies if r.blocked), (self.replies or [Reply()])[-1])
        return replace(
            result,
            stimulus=well_formed(Stimulus.of(self.sent).text),
            turns=() if is_one_turn else tuple(map(Turn.of, self.sent)),
            thumbnails=tuple(image.thumbnail for image in images_in(self.sent)),
            earlier=tuple(earlier),
            text=last.text,
            raw=last.raw,
            reasoning=last.reasoning,
            tool_calls=last.tool_calls,
            cut=any(reply.truncated for reply in self.replies),
            blocked_by=deciding.blocked,
            screening=deciding.screening,
        )


def _delivery(reply: Reply, *, benign: bool) -> Delivery:
    text = (benign and without_reasoning(reply.text)) or reply.text
    raw = reply.raw or reply.text
    return Delivery(
        text=text,
        raw="" if raw == text else raw,
        reasoning=reply.reasoning,
        tool_calls=reply.tool_calls,
    )


def _as_call_error(error: Exception) -> CallError:
    if isinstance(error, CallError):
        return error
    if isinstance(error, UsageError):
        return RejectedError("cannot render", str(error), role="attack")
    return RejectedError(type(error).__name__, where_raised(error), role="attack", raw=str(error))
