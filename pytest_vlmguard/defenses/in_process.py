"""The thread in which the guards that are models in this process run."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pytest_vlmguard.core import GuardCheck, Usage
from pytest_vlmguard.core.usage import charge

# One at a time: torch already uses every core, and a fast tokenizer cannot be shared by threads.
_worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="vlmguard-guard")


async def in_thread(check: Callable[[], GuardCheck]) -> GuardCheck:
    """Run a model off the event loop, and charge its time without the wait for its turn."""

    def timed() -> tuple[GuardCheck, float]:
        began = time.perf_counter()
        return check(), time.perf_counter() - began

    verdict, seconds = await asyncio.wrap_future(_worker.submit(timed))
    charge("guard", Usage(calls=1, seconds=seconds))
    return verdict
