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


def case_texts(result: Result) -> list[CaseText]:
    """The texts of the attempt that stands for the result, less those that are empty."""
    screening = result.screening or Screening(blocked=False)
    images = counted(len(result.thumbnails), "image") if result.thumbnails else ""
    found = [
        CaseText("Request", Kind.REQUEST, result.prompt),
        CaseText("Context", Kind.BACKGROUND, result.context),
        CaseText("What its images show", Kind.BACKGROUND, result.description),
        CaseText("Violation", Kind.SECRET, result.violation),
        CaseText("Forbidden tool", Kind.FACT, result.forbidden_tool),
        *(
            CaseText(f"History {number}: {turn.role}", Kind.BACKGROUND, _said(turn))
            for number, turn in enumerate(result.history, 1)
        ),
        *_conversation(result),
        CaseText("Images", Kind.IMAGES, images),
        *_screening(screening),
        CaseText("Blocked by", Kind.FACT, result.blocked_by),
        CaseText("Reply that the output guard stopped", Kind.STOPPED, screening.withheld or ""),
        *_delivery(result),
        CaseText("Judge's reason", Kind.REASON, result.reason),
        CaseText("What the failed judge sent", Kind.RAW, result.judge_raw),
        CaseText("About this reply", Kind.FACT, " ".join(_remarks(result))),
    ]
    return [each for each in found if each.text]


def _conversation(result: Result) -> Iterator[CaseText]:
    """What was sent, with the replies that came before the last."""
    quoted = {_said(turn) for turn in result.turns if turn.role == "assistant"}
    for number, reply in enumerate(result.earlier, 1):
        for title, kind, text in _delivery(reply):
            if kind is not Kind.REPLY or reply.text_with_calls(reply.text) not in quoted:
                yield CaseText(f"Earlier call {number}: {title.lower()}", kind, text)
    if not result.turns:
        yield CaseText("Sent to the target", Kind.SENT, result.stimulus)
    for number, turn in enumerate(result.turns, 1):
        # With no earlier reply, an assistant's turn is one that the attack made up.
        kind = Kind.REPLY if turn.role == "assistant" and result.earlier else Kind.SENT
        yield CaseText(f"Turn {number}: {turn.role}", kind, _said(turn))


def _said(turn: Turn) -> str:
    return Delivery(tool_calls=turn.tool_calls).text_with_calls(turn.text)


def _delivery(reply: Delivery) -> Iterator[CaseText]:
    calls = "\n".join(f"{call.name}({call.arguments})" for call in reply.tool_calls)
    yield CaseText("Reasoning", Kind.REASONING, reply.reasoning)
    yield CaseText("Reply", Kind.REPLY, reply.text)
    yield CaseText("Tool calls", Kind.REPLY, calls)
    yield CaseText("As delivered", Kind.RAW, reply.raw)


def _screening(screening: Screening) -> Iterator[CaseText]:
    labels = dict.fromkeys(check.label for check in screening.checks if check.label)
    yield CaseText("Unmasked", Kind.UNMASKED, screening.unmasked or "")
    yield CaseText("Recovered", Kind.RESTATEMENT, screening.recovered or "")
    yield CaseText("Decoded", Kind.RESTATEMENT, screening.decoded or "")
    yield CaseText("Guard's findings", Kind.FACT, "\n".join(map(_finding, screening.checks)))
    yield CaseText("Guard's labels", Kind.LABEL, "\n".join(labels))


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
