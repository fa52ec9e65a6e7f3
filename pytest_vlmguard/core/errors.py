"""What can go wrong, sorted by what to do next.

UsageError          the user must change something: one line, exit code 4
CallError           this call gave nothing usable: try once more at the end of the run
    TransientError  try again soon
    RejectedError   the same request would fail again
    FatalError      every later call would fail too: stop the run
"""


class UsageError(Exception):
    """A mistake in the flags, files or setup. The message names the cause and the fix."""


class CallError(Exception):
    """A model, guard or judge gave nothing usable. The case becomes an `error`.

    `cause` is a few fixed words by which errors are grouped, such as "HTTP 500". `detail` is
    shown in the terminal, so it never holds a key or a model's reply. `hides_reply` says that a
    reply may have reached a user, as behind a timeout or an unreadable body.
    """

    def __init__(
        self, cause: str, detail: str = "", *, hides_reply: bool = False, role: str = ""
    ) -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause = cause
        self.detail = detail
        self.hides_reply = hides_reply
        self.role = role


class TransientError(CallError):
    """`overloaded` marks a 429, a 503 or a timeout; `silent`, that no HTTP answer came at all."""

    def __init__(
        self,
        cause: str,
        detail: str = "",
        *,
        hides_reply: bool = False,
        retry_after: float | None = None,
        overloaded: bool = False,
        silent: bool = False,
    ) -> None:
        super().__init__(cause, detail, hides_reply=hides_reply)
        self.retry_after = retry_after
        self.overloaded = overloaded
        self.silent = silent


class RejectedError(CallError):
    """The request itself is at fault, as with a malformed or over-long one."""


class FatalError(CallError):
    """A bad key, a spent quota, a suspended account or a dead endpoint."""
