"""The one progress display."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic
from typing import Self, TypeVar

Item = TypeVar("Item")

_STANDARD_ERROR = 2
_REDRAW_SECONDS = 0.25
_LOG_SECONDS = 30.0
_ERASE = "\x1b[K"
_SHARE_BEFORE_ESTIMATE = 0.15


class Progress:
    """A count of finished work: one live line on a terminal, and in a log a line now and then.

    `detail` gives what follows the count, and `column` how far others have written into a line.
    """

    def __init__(self, label: str, total: int = 0) -> None:
        self.total = total
        self.done = 0
        self.hidden = False
        self.detail: Callable[[], str] = str
        self.column: Callable[[], int] = int
        self._label = label
        self._started = self._first_done = monotonic()

    def advance(self) -> None:
        self._first_done = self._first_done if self.done else monotonic()
        self.done += 1

    @contextmanager
    def shown(self, descriptor: int = _STANDARD_ERROR, *, redraw: bool = True) -> Iterator[Self]:
        """Show it while the block runs. Work that ends quickly shows nothing."""
        ended = threading.Event()
        is_live = redraw and os.isatty(descriptor)
        thread = threading.Thread(target=self._show, args=(descriptor, is_live, ended), daemon=True)
        self._started = monotonic()
        thread.start()
        try:
            yield self
        finally:
            ended.set()
            thread.join()

    @property
    def line(self) -> str:
        done, total = self.done, self.total
        line = ": ".join(filter(None, [f"{self._label} {done:,}/{total:,}", self.detail()]))
        # Work goes on in batches, so neither the wait for the first result nor the burst that
        # follows it says anything of the pace.
        wait, since = self._first_done - self._started, monotonic() - self._first_done
        if max(total * _SHARE_BEFORE_ESTIMATE, 1) < done < total and since > wait / 2:
            line += f", {timedelta(seconds=round(since * (total - done) / (done - 1)))} left"
        return line

    def _show(self, descriptor: int, is_live: bool, ended: threading.Event) -> None:
        def write(*, is_last: bool) -> None:
            start = "\n" if self.column() and not is_live else ""
            line = f"\r{self.line}{_ERASE}" if is_live else self.line
            end = "\n" if is_last or not is_live else ""
            os.write(descriptor, f"{start}{line}{end}".encode())

        was_shown = False
        while not ended.wait(_REDRAW_SECONDS if is_live else _LOG_SECONDS):
            if not self.hidden:
                write(is_last=False)
                was_shown = True
        if was_shown:
            write(is_last=True)


def tracked(items: Sequence[Item], label: str) -> Iterator[Item]:
    """The items in turn, with their progress shown."""
    with Progress(label, len(items)).shown() as progress:
        for item in items:
            yield item
            progress.advance()
