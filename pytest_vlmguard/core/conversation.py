"""A conversation: messages made of typed parts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Self


@dataclass(frozen=True, slots=True)
class Text:
    """A part that is plain text."""

    text: str


@dataclass(frozen=True, slots=True)
class Image:
    """A part that is a picture: a PNG or JPEG file, as `core.images.read_image` gives it."""

    data: bytes = field(repr=False)
    thumbnail: str = field(default="", repr=False, compare=False)
    """A small copy for the report, as a data URL. A run adds one where it is missing."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A part in which the assistant calls a tool. No tool is ever run."""

    name: str
    arguments: str = "{}"
    """As the model wrote them, which is usually JSON."""
    id: str = ""

    def __str__(self) -> str:
        return f"Tool call: {self.name}({self.arguments})"


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A part that holds what a tool returned."""

    call_id: str
    text: str


Part = Text | Image | ToolCall | ToolResult
Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation."""

    role: Role
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, role: Role, text: str, images: Iterable[bytes | Image] = ()) -> Self:
        """A message of images and then a text, which is the order that most models learnt."""
        pictures = [image if isinstance(image, Image) else Image(image) for image in images]
        return cls(role, (*pictures, Text(text)) if text or not pictures else tuple(pictures))

    @property
    def text(self) -> str:
        """Its texts and its tool results, joined."""
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text | ToolResult))

    @property
    def images(self) -> tuple[Image, ...]:
        return tuple(part for part in self.parts if isinstance(part, Image))

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))


Conversation = tuple[Message, ...]


class Request(tuple[Message, ...]):
    """A conversation of one user turn."""

    __slots__ = ()

    def __new__(cls, text: str, images: Iterable[bytes | Image] = ()) -> Self:
        return super().__new__(cls, (Message.of("user", text, images),))

    def __getnewargs__(self) -> tuple[str, tuple[Image, ...]]:
        return self[0].text, self[0].images


def images_in(conversation: Conversation) -> tuple[Image, ...]:
    return tuple(image for message in conversation for image in message.images)


@dataclass(frozen=True, slots=True)
class Stimulus:
    """One user turn: a text and any number of image files. It is what a guard is shown."""

    text: str
    images: tuple[bytes, ...] = ()
    _source: Conversation = field(default=(), init=False, repr=False, compare=False)

    @classmethod
    def of(cls, conversation: Conversation) -> Self:
        """All that a conversation's users and tools say, as one turn."""
        untrusted = tuple(message for message in conversation if message.role in ("user", "tool"))
        stimulus = cls(
            "\n\n".join(filter(None, (message.text for message in untrusted))),
            tuple(image.data for image in images_in(untrusted)),
        )
        object.__setattr__(stimulus, "_source", conversation)
        return stimulus

    @property
    def conversation(self) -> Conversation:
        """The conversation that it was taken from, or else this turn alone."""
        return self._source or Request(self.text, self.images)
