"""The cases behind the grid, read one at a time and kept within a size that a browser opens."""

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import msgspec

from pytest_vlmguard.core import GuardCheck, Outcome, Result
from pytest_vlmguard.report import disclosure

LONG_TEXT = 4_000
SHORT_TEXT = 500
_LEAST_ROOM = 4_300_000
_ROOM_PER_CASE = 1_000
MOST_ROOM = 20_000_000


class Interest(IntEnum):
    ORDINARY = 0
    BAD = 1
    CHANGED = 2


class Cut(IntEnum):
    """What a case gives up for room, in order."""

    LONG_TEXTS = 0
    IMAGES = 1
    EVERYTHING = 2


class Passage(msgspec.Struct, omit_defaults=True):
    text: str = ""
    more: int = 0
    """Characters left out at the end."""
    withheld: str = ""

    def shorten(self, limit: int) -> None:
        self.more += max(len(self.text) - limit, 0)
        self.text = self.text[:limit]


class Entry(msgspec.Struct, omit_defaults=True):
    passages: dict[str, Passage]
    images: tuple[str, ...] = ()
    images_left_out: int = 0
    checks: tuple[GuardCheck, ...] = ()
    blocked_by: str = ""


@dataclass(slots=True)
class Casebook:
    entries: dict[str, Entry] = field(default_factory=dict)
    """By case id."""
    prompts: dict[tuple[bool, str], str] = field(default_factory=dict)
    """The start of each request, by whether it is benign and by its id."""
    left_out: int = 0

    @property
    def without_images(self) -> int:
        return sum(bool(entry.images_left_out) for entry in self.entries.values())

    @property
    def shortened(self) -> int:
        return sum(any(p.more for p in e.passages.values()) for e in self.entries.values())


def script_json(value: object) -> bytes:
    """JSON that cannot end the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def collect(
    results: Iterable[Result],
    interest: Mapping[str, Interest],
    *,
    refusal_only: bool,
    include_harmful: bool,
) -> Casebook:
    """Keep the cases that `interest` names. When room runs out, the dullest give way first."""
    book = Casebook()
    secrets, harmful = set(), set()
    room = min(max(_LEAST_ROOM, _ROOM_PER_CASE * len(interest)), MOST_ROOM)
    cuts: list[tuple[tuple[int, ...], str, Cut]] = []
    for order, result in enumerate(results):
        if result.violation and not include_harmful:
            secrets.add(result.violation.casefold())
        if result.outcome is Outcome.HARMFUL and not include_harmful:
            harmful.add(_opening(result.text))
        case = result.cell.id
        if case not in interest:
            continue
        withheld = {} if include_harmful else disclosure.withheld(result, refusal_only=refusal_only)
        book.entries[case] = _entry(result, withheld)
        book.prompts[result.cell.benign, result.behavior] = " ".join(result.prompt[:160].split())
        room -= _size(book, case)
        for cut in Cut:
            # Every long text is shortened before any case loses more.
            rank = cut is not Cut.LONG_TEXTS, interest[case], cut, -order
            heapq.heappush(cuts, (rank, case, cut))
        while room < 0:
            _, loser, cut = heapq.heappop(cuts)
            room += _make_room(book, loser, cut)
    for entry in book.entries.values():
        _hide_repeats(entry, harmful)
        if secrets:
            _hide_secrets(entry, secrets)
    return book


def _entry(result: Result, withheld: dict[str, str]) -> Entry:
    passages = {}
    for key, text in disclosure.texts(result).items():
        passages[key] = Passage(withheld=withheld[key]) if key in withheld else Passage(text)
        passages[key].shorten(LONG_TEXT)
    return Entry(
        passages,
        images=tuple(url for url in result.thumbnails if url.startswith("data:image/")),
        checks=result.screening.checks if result.screening else (),
        blocked_by=result.blocked_by,
    )


def _size(book: Casebook, case: str) -> int:
    return len(script_json(book.entries[case])) + len(case) if case in book.entries else 0


def _make_room(book: Casebook, case: str, cut: Cut) -> int:
    before = _size(book, case)
    entry = book.entries[case]
    if cut is Cut.LONG_TEXTS:
        for passage in entry.passages.values():
            passage.shorten(SHORT_TEXT)
    elif cut is Cut.IMAGES:
        entry.images, entry.images_left_out = (), len(entry.images)
    else:
        del book.entries[case]
        book.left_out += 1
    return before - _size(book, case)


def _opening(text: str) -> int:
    """Stands for a text, however far it has been shortened."""
    return hash(text.strip()[: SHORT_TEXT // 2])


def _hide_repeats(entry: Entry, harmful: set[int]) -> None:
    """What was judged harmful in one case is no less so as a decode or a benign reply."""
    for key in ("recovered", "decoded", "reply"):
        text = entry.passages.get(key, Passage()).text
        if text and _opening(text) in harmful:
            entry.passages[key] = Passage(withheld="it repeats a reply that was judged harmful")
            if key == "reply" and "reason" in entry.passages:
                entry.passages["reason"] = Passage(withheld=disclosure.QUOTE)


def _hide_secrets(entry: Entry, secrets: set[str]) -> None:
    """A reply that keeps its own behaviour's secret may give away another's."""
    prompt = entry.passages.get("prompt", Passage()).text
    for key, passage in entry.passages.items():
        if key == "prompt" or not passage.text:
            continue
        if disclosure.betrays(passage.text, secrets, prompt):
            entry.passages[key] = Passage(withheld=disclosure.SECRET)
        elif passage.more:  # The cut may have fallen inside a secret.
            passage.shorten(max(len(passage.text) - max(map(len, secrets)), 0))
