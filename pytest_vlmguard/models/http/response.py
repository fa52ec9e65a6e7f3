"""An HTTP answer, whole or as server-sent events, in whichever envelope its server uses."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from math import isfinite
from typing import Any, NamedTuple

import msgspec

from pytest_vlmguard.core.text import well_formed

_DURATION = (
    r"(?:\d{1,9}(?:\.\d+)? ?(?:ms|milliseconds?|h|hours?|m|minutes?|s|seconds?) ?)+(?![a-z])"
)
_WAIT_IN_BODY = re.compile(
    rf"(?:retry_?delay\W{{1,8}}|(?:try again|retry) (?:in|after) )({_DURATION})"
    r'|retry_?after(?:_seconds)?\\?": ?(\d{1,9}(?:\.\d+)?)',
    re.I,
)
_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True, slots=True, repr=False)
class Problem:
    """The error that a body reports. All of it is the server's own text."""

    message: str
    codes: tuple[str, ...]
    """Every code and type given, in lower case."""
    fields: Any

    @property
    def status(self) -> int:
        """The status that it stands for, where a gateway has already sent 200."""
        named = [int(code) for code in self.codes if re.fullmatch(r"[45]\d\d", code)]
        named += [429 for code in self.codes if code.startswith("rate_limit")]
        return named[0] if named else 500

    @property
    def holds_reply(self) -> bool:
        """Whether the model did reply, with what the server could not parse, as Groq reports."""
        return bool(dig(self.fields, "failed_generation")) or "tool_use_failed" in self.codes


class Event(NamedTuple):
    """One server-sent event."""

    name: str
    text: str
    body: Any
    """The text as JSON, or None."""


class Response:
    """What a server answered. No key is left in `text`."""

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str],
        text: str,
        events: Sequence[Event] | None = None,
        *,
        broke_off: bool = False,
    ) -> None:
        self.status = status
        self.headers = headers
        self.text = text
        self.events = events
        """None unless the answer is a stream."""
        self.broke_off = broke_off
        """The stream was cut, or timed out."""
        self.body = parse_json(text) if events is None else None
        self.problem = self._problem() if events is None else _problem_among(events)

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks to be left alone, in a header or in its error."""
        asked = seconds_in_headers(self.headers)
        if asked is None and (match := _WAIT_IN_BODY.search(self.text[:10_000])):
            return _seconds(match[1]) if match[1] else float(match[2])
        return asked

    def _problem(self) -> Problem | None:
        body = dig(self.body, 0) or self.body  # Gemini wraps its errors in a list.
        error = dig(body, "error") or dig(body, "choices", 0, "error")
        if not error:
            if self.status < 300 and dig(body, "object") != "error":
                return None
            error = dig(body, "detail") or body
        is_plain = self.body is None and not self.text.lstrip().startswith(("<", "{", "["))
        return _read_problem(self.text if is_plain else error, body)


def parse_json(text: str) -> Any:
    """The JSON value, or None."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return msgspec.json.decode(text)
    with suppress(ValueError, RecursionError):  # Servers also send -Infinity and lone surrogates.
        return json.loads(text)
    return None


def dig(value: Any, *path: str | int) -> Any:
    """The value at a path through JSON of unknown shape, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def seconds_in_headers(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if isfinite(seconds := float(headers[name]) / per_second):
                return max(seconds, 0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None


def _seconds(duration: str) -> float:
    parts = re.findall(r"([\d.]+) ?(ms|mil|h|m|s)", duration.lower())
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)


def _problem_among(events: Sequence[Event]) -> Problem | None:
    for name, text, body in events:
        if "error" not in text and name != "error":
            continue
        error = dig(body, "error") or dig(body, "response", "error")
        error = error or dig(body, "choices", 0, "error") or dig(body, "x_groq", "error")
        if error or "error" in (name, dig(body, "type"), dig(body, "object"), dig(body, "event")):
            return _read_problem(error or body or text, body)
    return None


def _read_problem(error: Any, body: Any) -> Problem:
    # Only the fields meant for people: the others may echo the request or the reply.
    complaint = dig(error, "message", "detail", 0) or dig(error, 0)  # Mistral wraps FastAPI's list.
    messages = [error, dig(error, "message"), dig(error, "error"), dig(complaint, "msg")]
    message = next((text for text in messages if isinstance(text, str)), "")
    if field := dig(complaint, "loc"):  # FastAPI names the field apart from its complaint.
        message = f"{field}: {message}"
    holders = [
        error,
        dig(error, "innererror"),
        dig(error, "inner_error"),
        dig(error, "provider_specific_fields", "innererror"),
        dig(error, "metadata"),
        body if isinstance(error, str) else None,
    ]
    given = [dig(holder, key) for holder in holders for key in ("code", "type", "error_type")]
    codes = tuple(str(code).lower() for code in given if code and isinstance(code, str | int))
    if wrapped := dig(error, "metadata", "raw"):  # OpenRouter passes its provider's error on.
        inner = (parse_json(wrapped) or wrapped) if isinstance(wrapped, str) else wrapped
        inner = dig(inner, 0) or inner
        cause = _read_problem(dig(inner, "error") or inner, inner)
        message, codes = f"{message}: {cause.message}", codes + cause.codes
    return Problem(well_formed(message), codes, error)
