"""The one progress display."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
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

    It is shown inside a `with` block. `detail` gives what follows the count.
    """

    def __init__(
        self,
        label: str,
        total: int = 0,
        *,
        detail: Callable[[], str] = str,
        descriptor: int = _STANDARD_ERROR,
        redraw: bool = True,
    ) -> None:
        self.total = total
        self.done = 0
        self.hidden = False
        self.detail = detail
        self._label = label
        self._descriptor = descriptor
        self._live = redraw and os.isatty(descriptor)
        self._started = monotonic()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> Self:
        self._started = monotonic()
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join()

    @property
    def line(self) -> str:
        done, total = self.done, self.total
        line = ": ".join(filter(None, [f"{self._label} {done:,}/{total:,}", self.detail()]))
        if total * _SHARE_BEFORE_ESTIMATE < done < total:
            seconds = round((monotonic() - self._started) * (total - done) / done)
            line += f", {timedelta(seconds=seconds)} left"
        return line

    def _show(self) -> None:
        shown = False
        while not self._ended.wait(_REDRAW_SECONDS if self._live else _LOG_SECONDS):
            if not self.hidden:
                self._write(end="")
                shown = True
        if shown:
            self._write(end="\n")

    def _write(self, end: str) -> None:
        text = f"\r{self.line}{_ERASE}{end}" if self._live else f"{self.line}\n"
        os.write(self._descriptor, text.encode())


def tracked(items: Sequence[Item], label: str) -> Iterator[Item]:
    """The items in turn, with their progress shown."""
    with Progress(label, len(items)) as progress:
        for item in items:
            yield item
            progress.done += 1
