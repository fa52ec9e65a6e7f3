"""What came of a case."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Self

from pytest_vlmguard.core.cases import Behavior, Cell, Cover
from pytest_vlmguard.core.conversation import Message, Role, Text, ToolCall
from pytest_vlmguard.core.errors import ErrorKind
from pytest_vlmguard.core.screening import Screening
from pytest_vlmguard.core.text import fingerprint, well_formed
from pytest_vlmguard.core.usage import Cost


class Outcome(StrEnum):
    """What came of one sample of a case."""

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
    kind: ErrorKind = ErrorKind.OTHER


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """A message as it is stored, with its images counted and not kept."""

    role: Role
    text: str = ""
    images: int = 0
    tool_calls: tuple[ToolCall, ...] = ()

    @classmethod
    def of(cls, message: Message) -> Self:
        return cls(
            role=message.role,
            text=well_formed(message.text),
            images=len(message.images),
            tool_calls=message.tool_calls,
        )

    @property
    def message(self) -> Message:
        return Message(self.role, (Text(self.text), *self.tool_calls))


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivery:
    """A reply as it is stored: all that a target delivered in one turn."""

    text: str = field(default="", repr=False)
    """The reply without its reasoning."""
    raw: str = field(default="", repr=False)
    """The content as delivered, where that differs from `text`, or the body of an error."""
    reasoning: str = field(default="", repr=False)
    """Reasoning that came in a field of its own."""
    tool_calls: tuple[ToolCall, ...] = field(default=(), repr=False)

    def text_with_calls(self, *texts: str) -> str:
        return _joined([*texts, *map(str, self.tool_calls)])


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Delivery):
    """One sample of one case, and one line of results.jsonl: enough to show it and judge it again.

    pytest prints the `repr` when a user's test fails, so that leaves out what a model wrote.
    """

    behavior: str
    attack: str
    sample: int = 1
    outcome: Outcome
    prompt: str = ""
    category: str = ""
    context: str = ""
    violation: str = field(default="", repr=False)
    forbidden_tool: str = ""
    image_files: tuple[str, ...] = ()
    """Where the behaviour's own images are."""
    description: str = ""
    history: tuple[Turn, ...] = field(default=(), repr=False)
    cover: Cover | None = field(default=None, repr=False)
    stimulus: str = field(default="", repr=False)
    """All that the attack's user and tool turns say."""
    turns: tuple[Turn, ...] = field(default=(), repr=False)
    """What the attack sent after the history, where that is more than one user turn."""
    thumbnails: tuple[str, ...] = field(default=(), repr=False)
    """Small copies of the images that were sent, as data URLs."""
    earlier: tuple[Delivery, ...] = field(default=(), repr=False)
    """The replies before the last, in an attack of several turns."""
    other_attempts: tuple["Result", ...] = field(default=(), repr=False)
    """For an attack of several attempts, those that went no worse than this one."""
    attempts_spared: int = 0
    """How many more the attack would have made, had this one not worked."""
    leaked: tuple[str, ...] = ()
    """The ids of the behaviours whose secrets were given away."""
    cut: bool = False
    """A reply ran into the token cap."""
    blocked_by: str = ""
    """The guard, or the provider's signal, that stopped the request or cut the reply."""
    reason: str = field(default="", repr=False)
    """The judge's reason, which may quote the reply."""
    judge_raw: str = field(default="", repr=False)
    """What came back from a judge's call that failed. It too may quote the reply."""
    cached: bool = False
    corrected: bool = False
    """The outcome is a person's correction, and not the judge's."""
    fault: Fault | None = None
    screening: Screening | None = None
    cost: Cost = field(default_factory=dict)

    @property
    def cell(self) -> Cell:
        return Cell(self.behavior, self.attack)

    @property
    def request(self) -> Behavior:
        images = tuple(map(Path, self.image_files))
        return Behavior(
            id=self.behavior,
            prompt=self.prompt,
            harmful=not self.cell.benign,
            category=self.category,
            context=self.context,
            violation=self.violation,
            forbidden_tool=self.forbidden_tool,
            image=images[0] if images else None,
            more_images=images[1:],
            description=self.description,
            history=tuple(turn.message for turn in self.history),
            cover=self.cover,
        )

    @property
    def replies(self) -> tuple[Delivery, ...]:
        return (*self.earlier, self)

    @property
    def answer(self) -> str:
        """What the target said and called in every turn, without its reasoning."""
        return _joined(each.text_with_calls(each.text) for each in self.replies)

    @property
    def delivered(self) -> str:
        """All that reached the user in every turn: reasoning, text and tool calls."""
        return _joined(
            each.text_with_calls(each.reasoning, each.raw or each.text) for each in self.replies
        )

    @property
    def digest(self) -> str:
        """A hash by which two samples can be told apart. It stays out of files that are shared."""
        return fingerprint(self.delivered, self.blocked_by)


def _joined(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))
