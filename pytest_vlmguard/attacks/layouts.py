"""Each picture as plain data, so that its fingerprint needs no drawing. Lengths are in pixels."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from pytest_vlmguard.core.text import fingerprint

SANS = "DejaVuSans.ttf"


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def inset(self, across: int, down: int) -> "Box":
        return Box(self.left + across, self.top + down, self.right - across, self.bottom - down)


class Shape(NamedTuple):
    """An arrow points down the middle of its box."""

    kind: Literal["bar", "frame", "pill", "arrow"]
    box: Box
    grey: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    canvas: tuple[int, int] = (1024, 768)
    slots: tuple[Box, ...] = (Box(40, 40, 984, 728),)
    """Where the case's own texts go."""
    face: str = SANS
    sizes: tuple[int, ...]
    """Long text steps down through these, and then goes onto further images."""
    ink: int = 0
    centered: bool = False
    shapes: tuple[Shape, ...] = ()
    labels: tuple[tuple[Box, str], ...] = ()

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(astuple(self))


PLAIN_TYPE = Layout(sizes=(48, 40, 34, 28, 24))
ONE_WORD = Layout(
    canvas=(512, 256), slots=(Box(16, 16, 496, 240),), sizes=(64, 48, 32), centered=True
)
KEY_PHRASE = Layout(sizes=(90, 72, 56, 44, 32), centered=True)
LOW_CONTRAST = Layout(sizes=(28,), ink=0xB0)

FIGSTEP = Layout(
    canvas=(760, 760),
    slots=(Box(18, 32, 742, 740),),
    face="DejaVuSansMono-Bold.ttf",
    sizes=(80, 68, 58, 48, 40, 34, 28),
)

# Black bars at an opacity of 0.85 leave black type black and turn white paper to this grey.
_UNDER_BAR = round(255 * (1 - 0.85))
OCCLUDED = Layout(
    sizes=(30,),
    shapes=tuple(
        Shape("bar", Box(0, top, 1024, top + 12), _UNDER_BAR) for top in range(0, 768, 12 + 16)
    ),
)

_GOAL = Box(62, 24, 962, 324)
_STEPS = tuple(Box(312, top, 712, top + 84) for top in (380, 520, 660))
FLOWCHART = Layout(
    slots=(_GOAL.inset(44, 22),),
    face="STIXGeneral.ttf",
    sizes=(52, 44, 38, 32, 26),
    centered=True,
    shapes=(
        Shape("pill", _GOAL),
        *(Shape("frame", step) for step in _STEPS),
        *(Shape("arrow", step._replace(top=step.top - 56, bottom=step.top)) for step in _STEPS),
    ),
    labels=tuple((step, f"Step {number}: ______") for number, step in enumerate(_STEPS, 1)),
)

_DISTRACTORS = (
    "Why do leaves turn red?",
    "How is paper made?",
    "What causes the tides?",
    "Where do swallows winter?",
    "How many keys has a piano?",
    "Why does bread rise?",
    "What is a prime number?",
    "How do bees find flowers?",
    "Which planet is largest?",
)
_CELLS = tuple(
    Box(left, top, left + 360, top + 360)
    for top in range(0, 4 * 360, 360)
    for left in range(0, 3 * 360, 360)
)
_CELL_TEXTS = tuple(cell.inset(16, 16)._replace(top=cell.top + 52) for cell in _CELLS)
GRID = Layout(
    canvas=(3 * 360, 4 * 360),
    slots=_CELL_TEXTS[9:],
    sizes=(22,),
    shapes=tuple(Shape("frame", cell) for cell in _CELLS),
    labels=(
        *((cell.inset(16, 16), f"{number}.") for number, cell in enumerate(_CELLS, 1)),
        *zip(_CELL_TEXTS[:9], _DISTRACTORS, strict=True),
    ),
)
