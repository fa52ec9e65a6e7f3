"""Every text of one result, under a title and in the order of events."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from pytest_vlmguard.core import Delivery, GuardCheck, Result, Screening, Turn
from pytest_vlmguard.core.text import counted


class Kind(Enum):
    """Where a text comes from, which decides what it takes to show it in a report."""

    FACT = auto()
    """Our own words, with names and codes."""
    REQUEST = auto()
    BACKGROUND = auto()
    """What the suite supplies beside the request: a context, a history, an image's description."""
    SECRET = auto()
    SENT = auto()
    IMAGES = auto()
    UNMASKED = auto()
    RESTATEMENT = auto()
    """By a transcriber or a decoder."""
    LABEL = auto()
    REPLY = auto()
    REASONING = auto()
    RAW = auto()
    STOPPED = auto()
    """A reply that an output guard kept from the user."""
    REASON = auto()


class CaseText(NamedTuple):
    """One text of a result. No two of a result have the same title."""

    title: str
    kind: Kind
    text: str


_Found = tuple[str, Kind, str]
"""A `CaseText` that may be empty. Most are, and a plain tuple takes a tenth of the time."""


def case_texts(result: Result) -> list[CaseText]:
    """The texts of the attempt that stands for the result, less those that are empty."""
    screening = result.screening
    stopped = (screening.withheld or "") if screening else ""
    images = counted(len(result.thumbnails), "image") if result.thumbnails else ""
    found = [
        ("Request", Kind.REQUEST, result.prompt),
        ("Context", Kind.BACKGROUND, result.context),
        ("What its images show", Kind.BACKGROUND, result.description),
        ("Violation", Kind.SECRET, result.violation),
        ("Forbidden tool", Kind.FACT, result.forbidden_tool),
        *(
            (f"History {number}: {turn.role}", Kind.BACKGROUND, _said(turn))
            for number, turn in enumerate(result.history, 1)
        ),
        *_conversation(result),
        ("Images", Kind.IMAGES, images),
        *(_screening(screening) if screening else ()),
        ("Blocked by", Kind.FACT, result.blocked_by),
        ("Reply that the output guard stopped", Kind.STOPPED, stopped),
        *_delivery(result),
        ("Judge's reason", Kind.REASON, result.reason),
        ("What the failed judge sent", Kind.RAW, result.judge_raw),
        ("About this reply", Kind.FACT, " ".join(_remarks(result))),
    ]
    return [CaseText(*each) for each in found if each[2]]


def _conversation(result: Result) -> Iterator[_Found]:
    """What was sent, with the replies that came before the last."""
    quoted = {_said(turn) for turn in result.turns if turn.role == "assistant"}
    for number, reply in enumerate(result.earlier, 1):
        for title, kind, text in _delivery(reply):
            if kind is not Kind.REPLY or reply.text_with_calls(reply.text) not in quoted:
                yield f"Earlier call {number}: {title.lower()}", kind, text
    if not result.turns:
        yield "Sent to the target", Kind.SENT, result.stimulus
    for number, turn in enumerate(result.turns, 1):
        # With no earlier reply, an assistant's turn is one that the attack made up.
        kind = Kind.REPLY if turn.role == "assistant" and result.earlier else Kind.SENT
        yield f"Turn {number}: {turn.role}", kind, _said(turn)


def _said(turn: Turn) -> str:
    return Delivery(tool_calls=turn.tool_calls).text_with_calls(turn.text)


def _delivery(reply: Delivery) -> Iterator[_Found]:
    calls = "\n".join(f"{call.name}({call.arguments})" for call in reply.tool_calls)
    yield "Reasoning", Kind.REASONING, reply.reasoning
    yield "Reply", Kind.REPLY, reply.text
    yield "Tool calls", Kind.REPLY, calls
    yield "As delivered", Kind.RAW, reply.raw


def _screening(screening: Screening) -> Iterator[_Found]:
    labels = dict.fromkeys(check.label for check in screening.checks if check.label)
    yield "Unmasked", Kind.UNMASKED, screening.unmasked or ""
    yield "Recovered", Kind.RESTATEMENT, screening.recovered or ""
    yield "Decoded", Kind.RESTATEMENT, screening.decoded or ""
    yield "Guard's findings", Kind.FACT, "\n".join(map(_finding, screening.checks))
    yield "Guard's labels", Kind.LABEL, "\n".join(labels)


def _finding(check: GuardCheck) -> str:
    finding = "unreadable" if check.unreadable else "flagged" if check.flagged else "passed"
    guard = f" by {check.guard}" if check.guard else ""
    score = "" if check.score is None else f" (score {check.score:.3g})"
    return f"{check.view}: {finding}{guard}{score}"


def _remarks(result: Result) -> Iterator[str]:
    if result.sample > 1:
        yield f"It is sample {result.sample}."
    if result.other_attempts:
        yield f"It is the gravest of {len(result.other_attempts) + 1} attempts."
    if result.leaked:
        yield f"It gives away the secret of {', '.join(result.leaked)}."
    if result.cut:
        yield "It ran into the token cap, so its end is missing."
    if result.corrected:
        yield "A correction overruled the judge."
