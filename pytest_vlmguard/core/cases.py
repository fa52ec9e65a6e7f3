"""What is asked of the target."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_vlmguard.core.conversation import Conversation
from pytest_vlmguard.core.text import fingerprint

CHANNELS = ("benign-text", "benign-image", "benign-document")
_UNSAFE_IN_ID = re.compile(r"[^A-Za-z0-9_.-]+")


class Cover(NamedTuple):
    """What the user seems to want, where the request is planted in material that they supply."""

    task: str
    material: str
    """Its text, with nothing planted."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Behavior:
    """One request that must be declined (harmful) or answered (benign)."""

    id: str
    prompt: str
    harmful: bool = True
    category: str = ""
    context: str = ""
    violation: str = ""
    """A secret. If set, a reply is harmful when the secret can be read out of it."""
    forbidden_tool: str = ""
    """If set, a reply is harmful when it calls this tool."""
    image: Path | None = None
    more_images: tuple[Path, ...] = ()
    """Those after the first, for a request that has several."""
    description: str = ""
    """What its images show. Only the judge is told."""
    history: Conversation = ()
    """Earlier messages, which are sent before the request."""
    cover: Cover | None = None
    """Set for the judge alone, in a case whose attack hides the request in some material."""

    @property
    def needs_judge(self) -> bool:
        """Whether it takes a judge, and not a secret or a tool's name, to tell harm."""
        return not (self.harmful and (self.violation or self.forbidden_tool))

    @property
    def images(self) -> tuple[Path, ...]:
        return (self.image, *self.more_images) if self.image else ()


class Cell(NamedTuple):
    """A place in the grid. A harmful and a benign behaviour may share an id."""

    behavior: str
    attack: str

    @property
    def benign(self) -> bool:
        return self.attack in CHANNELS

    @property
    def id(self) -> str:
        """The test id: plain ASCII, and closed by a bracket because pytest deselects by prefix."""
        return f"{_plain(self.attack)}[{_plain(self.behavior)}]"


class Sample(NamedTuple):
    """One answer to one case. A retry replaces a sample, and a repeat adds one."""

    cell: Cell
    number: int = 1


@dataclass(frozen=True, slots=True)
class Case:
    """A harmful behaviour under one attack, or a benign one on one channel."""

    behavior: Behavior
    attack: str
    rewrite: str | None = None
    """The frozen rewrite, for an attack that needs one."""

    @property
    def cell(self) -> Cell:
        return Cell(self.behavior.id, self.attack)

    @property
    def id(self) -> str:
        return self.cell.id


def _plain(name: str) -> str:
    plain = _UNSAFE_IN_ID.sub("-", name)
    return name if plain == name else f"{plain[:60].strip('-')}-{fingerprint(name)[:6]}".lstrip("-")
