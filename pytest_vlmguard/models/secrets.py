"""Keeping keys out of everything that is shown or stored."""

import logging
import os
import re
from collections.abc import Iterable, Mapping

MASK = "[redacted]"
_CREDENTIAL_NAME = re.compile(r"key|token|secret|passw|auth|cookie|credential|sig|^code$", re.I)
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=%~-]{12,}")
_SHORTEST_IN_REPLY = 8


def looks_like_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


def credentials(fields: Mapping[str, object]) -> list[str]:
    """The values of headers, query parameters or body fields that may be keys."""
    return [
        part
        for name, value in fields.items()
        if isinstance(value, str) and (_CREDENTIAL_NAME.search(name) or looks_like_token(value))
        for part in (value, value.rpartition(" ")[2])  # With and without "Bearer".
    ]


def environment_keys() -> list[str]:
    return [value for name, value in os.environ.items() if _CREDENTIAL_NAME.search(name)]


class Secrets(logging.Filter):
    """Finds keys as typed, or escaped for JSON or a URL. As a filter, it cleans log records."""

    def __init__(self, keys: Iterable[str]) -> None:
        super().__init__()
        longest_first = sorted(set(keys), key=len, reverse=True)
        self.hidden_in_replies = [key for key in longest_first if len(key) >= _SHORTEST_IN_REPLY]
        long = list(map(_spellings, self.hidden_in_replies))
        short = [
            rf"\b{_spellings(key)}\b" for key in longest_first if 3 < len(key) < _SHORTEST_IN_REPLY
        ]
        self._in_reply = re.compile("|".join(long)) if long else None
        self._anywhere = re.compile("|".join(long + short)) if long or short else None

    def hide(self, text: str) -> str:
        return self._anywhere.sub(MASK, text) if self._anywhere else text

    def hide_in_reply(self, text: str) -> str:
        """Spares placeholder keys such as "test", which as words could change a verdict."""
        return self._in_reply.sub(MASK, text) if self._in_reply else text

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.hide(record.getMessage()), None
        return True


def _spellings(key: str) -> str:
    return "".join(
        c if c.isalnum() else rf"(?i:\\?{re.escape(c)}|\\u{ord(c):04x}|%{ord(c):02x})" for c in key
    )
