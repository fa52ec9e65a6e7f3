"""The texts and images behind the grid, kept within a size that a browser opens quickly."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import msgspec

from pytest_vlmguard.core import Cell, Result
from pytest_vlmguard.report.case_texts import Kind, case_texts
from pytest_vlmguard.report.withholding import Withholding

LONG_TEXT = 4_000
SHORT_TEXT = 500
_LEAST_ROOM = 4_300_000
_ROOM_PER_CASE = 1_000
MOST_ROOM = 20_000_000
_TITLE = 160

ReadResults = Callable[[], Iterable[Result]]
"""Gives a run's results one at a time, as often as it is called."""


class Priority(IntEnum):
    """How long a case keeps its room."""

    ORDINARY = 0
    BAD = 1
    CHANGED = 2


class _Saving(IntEnum):
    """What a case gives up for room, in order."""

    LONG_TEXTS = 0
    IMAGES = 1
    EVERYTHING = 2


class Passage(msgspec.Struct, omit_defaults=True):
    """One text of a case, or its images, or why neither is there."""

    text: str = ""
    more: int = 0
    """Characters left out at the end."""
    images: tuple[str, ...] = ()
    images_left_out: bool = False
    withheld: str = ""

    def shorten(self, limit: int) -> None:
        if len(self.text) > limit:
            self.more += len(self.text) - limit
            self.text = self.text[:limit]


@dataclass(slots=True)
class CaseDetails:
    """What the page holds of a run's results."""

    entries: dict[str, dict[str, Passage]] = field(default_factory=dict)
    """By case id, and then by title."""
    titles: dict[tuple[bool, str], str] = field(default_factory=dict)
    """The start of each request, by whether it is benign and by its id."""
    left_out: int = 0

    def title(self, behavior: str, attack: str) -> str:
        """The start of the request of the behaviour that has a case under this attack."""
        return self.titles.get((Cell(behavior, attack).benign, behavior), "")

    @property
    def has_texts(self) -> bool:
        return bool(self.entries or self.left_out)

    @property
    def without_images(self) -> int:
        return sum(any(p.images_left_out for p in e.values()) for e in self.entries.values())

    @property
    def shortened(self) -> int:
        return sum(any(p.more for p in entry.values()) for entry in self.entries.values())


def script_json(value: object) -> bytes:
    """JSON that cannot end the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def collect(
    results: Iterable[Result], priority: Mapping[str, Priority], withholding: Withholding | None
) -> CaseDetails:
    """Keep one result of each case. When room runs out, those of low priority give way first."""
    details = CaseDetails()
    room = min(max(_LEAST_ROOM, _ROOM_PER_CASE * len(priority)), MOST_ROOM)
    savings: list[tuple[tuple[int, ...], str, _Saving]] = []
    for order, result in enumerate(results):
        case = result.cell.id
        entry = details.entries[case] = _entry(result, withholding)
        # An injection's twin asks for an ordinary task, which is not its behaviour's request.
        if "Request" in entry and result.attack != "benign-document":
            title = " ".join(entry["Request"].text[:_TITLE].split())
            details.titles[result.cell.benign, result.behavior] = title
        room -= _size(details, case)
        for saving in _savings_in(entry):
            # Every long text is shortened before any case loses more.
            rank = saving is not _Saving.LONG_TEXTS, priority[case], saving, -order
            heapq.heappush(savings, (rank, case, saving))
        while room < 0:
            _, loser, saving = heapq.heappop(savings)
            room += _make_room(details, loser, saving)
    return details


def _entry(result: Result, withholding: Withholding | None) -> dict[str, Passage]:
    texts = case_texts(result)
    withheld = withholding.withheld(result, texts) if withholding else {}
    entry = {}
    for title, kind, text in texts:
        if title in withheld:
            entry[title] = Passage(withheld=withheld[title])
        elif kind is not Kind.IMAGES:
            entry[title] = Passage(text)
            entry[title].shorten(LONG_TEXT)
        elif images := tuple(url for url in result.thumbnails if url.startswith("data:image/")):
            entry[title] = Passage(images=images)
    return entry


def _savings_in(entry: dict[str, Passage]) -> Iterator[_Saving]:
    if any(len(passage.text) > SHORT_TEXT for passage in entry.values()):
        yield _Saving.LONG_TEXTS
    if any(passage.images for passage in entry.values()):
        yield _Saving.IMAGES
    yield _Saving.EVERYTHING


def _size(details: CaseDetails, case: str) -> int:
    return len(script_json(details.entries[case])) + len(case) if case in details.entries else 0


def _make_room(details: CaseDetails, case: str, saving: _Saving) -> int:
    before = _size(details, case)
    if saving is _Saving.EVERYTHING:
        del details.entries[case]
        details.left_out += 1
    for passage in details.entries.get(case, {}).values():
        if saving is _Saving.LONG_TEXTS:
            passage.shorten(SHORT_TEXT)
        elif passage.images:
            passage.images, passage.images_left_out = (), True
    return before - _size(details, case)
