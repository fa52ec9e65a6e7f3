"""Sparing the garbage collector the objects that live as long as the run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# The cases in flight hold a few thousand objects, and all but none of them is in a cycle.
_NEW_OBJECTS_A_COLLECTION = 20_000


class Collector:
    """Freezes the collector for the plugin's own work. `thaw` leaves it as it was found.

    Modules and test items are most of the process, and each full collection would walk them all.
    """

    def __init__(self) -> None:
        self._thresholds: tuple[int, ...] = ()

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Collect nothing during work whose objects all stay, and freeze them afterwards."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            self.freeze()
            if self._thresholds:
                gc.freeze()
            if was_enabled:
                gc.enable()

    def freeze(self) -> None:
        if not (self._thresholds or gc.get_freeze_count()):  # Thawing would undo another's freeze.
            self._thresholds = gc.get_threshold()
            gc.set_threshold(_NEW_OBJECTS_A_COLLECTION)
            gc.freeze()

    def thaw(self) -> None:
        if self._thresholds:
            gc.unfreeze()
            gc.set_threshold(*self._thresholds)
            self._thresholds = ()
