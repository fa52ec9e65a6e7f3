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
# The first results of a batch arrive together after a long wait, which says nothing of the pace.
_SHARE_BEFORE_ESTIMATE = 0.15


class Progress:
    """A count of finished work: one live line on a terminal, and in a log a line now and then.

    `detail` gives what follows the count.
    """

    def __init__(self, label: str, total: int = 0) -> None:
        self.total = total
        self.done = 0
        self.hidden = False
        self.detail: Callable[[], str] = str
        self._label = label
        self._started = monotonic()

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
        if total * _SHARE_BEFORE_ESTIMATE < done < total:
            seconds = round((monotonic() - self._started) * (total - done) / done)
            line += f", {timedelta(seconds=seconds)} left"
        return line

    def _show(self, descriptor: int, is_live: bool, ended: threading.Event) -> None:
        # In a log the first line break sets the line apart from whatever pytest has begun.
        start, end = ("\r", _ERASE) if is_live else ("\n", "")
        was_shown = False
        while not ended.wait(_REDRAW_SECONDS if is_live else _LOG_SECONDS):
            if not self.hidden:
                os.write(descriptor, f"{start}{self.line}{end}".encode())
                was_shown = True
        if was_shown:
            os.write(descriptor, f"{start}{self.line}{end}\n".encode())


def tracked(items: Sequence[Item], label: str) -> Iterator[Item]:
    """The items in turn, with their progress shown."""
    with Progress(label, len(items)).shown() as progress:
        for item in items:
            yield item
            progress.done += 1
