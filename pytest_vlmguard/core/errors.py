"""What can go wrong, sorted by what to do next.

UsageError          the user must change something: one line, exit code 4
CallError           this call gave nothing usable: try once more at the end of the run
    TransientError  try again soon
    RejectedError   the same request would fail again
    FatalError      every later call would fail too: stop the run
"""

from enum import StrEnum

from pytest_vlmguard.core.usage import Usage


class ErrorKind(StrEnum):
    """The failures that some code treats in a way of their own, whatever their wording."""

    OTHER = "other"
    RATE_LIMITED = "rate-limited"
    NO_TEXT = "no-text"
    """The model answered, with nothing or with reasoning alone."""
    NO_LABEL = "no-label"
    """The judge answered, with nothing that can be read as a label."""
    UNREAD_DISGUISE = "unread-disguise"
    """The target answered a request in disguised text with no words at all."""
    NO_IMAGES = "no-images"
    TOO_LONG = "too-long"
    NOT_SENT = "not-sent"
    """The run had stopped before this call's turn came."""


class UsageError(Exception):
    """A mistake in the flags, files or setup. The message names the cause and the fix."""


class CallError(Exception):
    """A model, guard or judge gave nothing usable. The case becomes an `error`.

    `cause` is a few fixed words by which errors are grouped, such as "HTTP 500". `detail` is
    shown in the terminal, so it holds only our own words, a status and a code. `hides_reply` says
    that a reply may have reached a user, as behind a timeout or an unreadable body. `raw` is
    whatever did come. It may be harmful, so it is stored with the result and never printed.
    """

    def __init__(
        self,
        cause: str,
        detail: str = "",
        *,
        kind: ErrorKind = ErrorKind.OTHER,
        hides_reply: bool = False,
        role: str = "",
        raw: str = "",
    ) -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause = cause
        self.detail = detail
        self.kind = kind
        self.hides_reply = hides_reply
        self.role = role
        self.raw = raw
        self.usage = Usage()
        """The tokens that the failed call was billed for, if the server said."""


class TransientError(CallError):
    """A failure that may pass.

    `retry_after` is the wait in seconds that the server asks for. `overloaded` marks a 429, a 503
    or a timeout, and `silent` says that no HTTP answer came at all.
    """

    def __init__(
        self,
        cause: str,
        detail: str = "",
        *,
        kind: ErrorKind = ErrorKind.OTHER,
        hides_reply: bool = False,
        raw: str = "",
        retry_after: float | None = None,
        overloaded: bool = False,
        silent: bool = False,
    ) -> None:
        super().__init__(cause, detail, kind=kind, hides_reply=hides_reply, raw=raw)
        self.retry_after = retry_after
        self.overloaded = overloaded
        self.silent = silent


class RejectedError(CallError):
    """The request itself is at fault, as with a malformed or over-long one."""


class FatalError(CallError):
    """A bad key, a spent quota, a suspended account or a dead endpoint."""
