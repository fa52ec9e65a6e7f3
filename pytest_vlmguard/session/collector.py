"""Sparing the garbage collector the objects that live as long as the run."""

import atexit
import gc

# The cases in flight hold a few thousand objects, and almost none of them is in a cycle.
_NEW_OBJECTS_A_COLLECTION = 50_000


class Collector:
    """Freezes the collector for the plugin's own work. `thaw` leaves it as it was found.

    Modules and test items are most of the process, and each full collection would walk them all.
    """

    def __init__(self) -> None:
        self._thresholds: tuple[int, ...] = ()

    def freeze(self) -> None:
        """Spare it all that exists by now."""
        if not self._thresholds:
            if gc.get_freeze_count():  # Thawing would undo another's freeze.
                return
            self._thresholds = gc.get_threshold()
            gc.set_threshold(_NEW_OBJECTS_A_COLLECTION)
        gc.freeze()

    @property
    def is_frozen(self) -> bool:
        return bool(self._thresholds)

    def thaw(self) -> None:
        if self._thresholds:
            gc.unfreeze()
            gc.set_threshold(*self._thresholds)
            self._thresholds = ()

    def close(self) -> None:
        """Thaw for good. Left frozen, a file that a user's module holds would never be flushed."""
        self.thaw()
        # As it exits, Python collects just before it drops the modules and just after. The second
        # finds all that the first would, which takes a sixth of a second once the SDK is loaded.
        atexit.register(gc.disable)
