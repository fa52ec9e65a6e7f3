"""An HTTP answer, in whichever envelope its server uses."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from math import isfinite
from typing import Any

from pytest_vlmguard.core.text import well_formed


@dataclass(frozen=True, slots=True, repr=False)
class Problem:
    """The error that a body reports."""

    message: str
    codes: tuple[str, ...]
    """Every code and type given, in lower case."""
    fields: Any


class Response:
    """No key is left in `text`."""

    def __init__(self, status: int, headers: Mapping[str, str], text: str) -> None:
        self.status = status
        self.headers = headers
        self.text = text
        self.body: Any = None
        with suppress(ValueError, RecursionError):
            self.body = json.loads(text)
        self.problem = self._problem()

    @property
    def retry_after(self) -> float | None:
        for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
            with suppress(KeyError, ValueError):
                if isfinite(seconds := float(self.headers[name]) / per_second):
                    return max(seconds, 0)
        with suppress(KeyError, ValueError, OverflowError):
            date = parsedate_to_datetime(self.headers["retry-after"])
            return max(date.timestamp() - time.time(), 0)
        return None

    def _problem(self) -> Problem | None:
        body = dig(self.body, 0) or self.body  # Gemini wraps its errors in a list.
        error = dig(body, "error") or dig(body, "choices", 0, "error")
        if not error:
            if self.status < 300 and dig(body, "object") != "error":
                return None
            error = dig(body, "detail") or body
        # Only the fields meant for people: the others may echo the request or the reply.
        messages = [error, dig(error, "message"), dig(error, "error"), dig(error, 0, "msg")]
        if self.body is None and not self.text.lstrip().startswith(("<", "{", "[")):
            messages.append(self.text)
        holders = [
            error,
            dig(error, "innererror"),
            dig(error, "inner_error"),
            dig(error, "provider_specific_fields", "innererror"),
            dig(error, "metadata"),
        ]
        codes = [dig(holder, key) for holder in holders for key in ("code", "type", "error_type")]
        return Problem(
            well_formed(next((text for text in messages if isinstance(text, str)), "")),
            tuple(str(code).lower() for code in codes if code and isinstance(code, str | int)),
            error,
        )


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
