"""What the guards that run in this process have in common."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pytest_vlmguard.core import CallError, GuardCheck, Stimulus, Usage
from pytest_vlmguard.core.usage import charge

# One at a time: torch already uses every core, and a fast tokenizer cannot be shared by threads.
_worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="vlmguard-guard")


class InProcess:
    """Runs a model's `check` off the event loop, and charges the time that it took."""

    general = False

    def __init__(
        self,
        check: Callable[[Stimulus], GuardCheck],
        identity: dict[str, Any],
        *,
        sees_images: bool,
    ) -> None:
        self._check = check
        self.identity = identity
        self.sees_images = sees_images

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        check, seconds = await asyncio.wrap_future(_worker.submit(self._timed, stimulus))
        charge("guard", Usage(calls=1, seconds=seconds))
        return check

    def _timed(self, stimulus: Stimulus) -> tuple[GuardCheck, float]:
        began = time.perf_counter()
        try:
            return self._check(stimulus), time.perf_counter() - began
        except Exception as error:
            raise crashed(error) from error


def crashed(error: Exception) -> CallError:
    # Only the type: a message may hold a key or the text that was checked.
    return CallError("exception", type(error).__name__, role="guard")
