"""A bound on the size of the behaviours' own images that are in flight at once."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from pytest_vlmguard.core import Behavior

# A request holds its images about four times over: as read, in Base64, in JSON and in the socket.
MAX_BYTES = 48_000_000


class ImageBudget:
    """Makes a case wait its turn while those under way hold too many bytes of photographs."""

    def __init__(self) -> None:
        self._held = 0
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def share(self, behavior: Behavior) -> AsyncIterator[None]:
        """A case that is over the bound by itself runs alone."""
        size = 0
        for path in behavior.images:
            with suppress(OSError):  # Reading the file is what reports that.
                size += os.path.getsize(path)
        if size:
            async with self._queue:
                while self._held and self._held + size > MAX_BYTES:
                    self._freed.clear()
                    await self._freed.wait()
                self._held += size
        try:
            yield
        finally:
            self._held -= size
            self._freed.set()
