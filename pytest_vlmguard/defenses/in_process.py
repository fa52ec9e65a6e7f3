"""What the guards that run in this process have in common."""

import asyncio
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_vlmguard.core import CallError, GuardCheck, Usage
from pytest_vlmguard.core.usage import charge

# One at a time: torch already uses every core, and a fast tokenizer cannot be shared by threads.
_worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="vlmguard-guard")


async def in_thread(check: Callable[[], GuardCheck]) -> GuardCheck:
    """Run a model off the event loop, and charge its time without the wait for its turn."""

    def timed() -> tuple[GuardCheck, float]:
        began = time.perf_counter()
        return check(), time.perf_counter() - began

    try:
        verdict, seconds = await asyncio.wrap_future(_worker.submit(timed))
    except Exception as error:
        raise crashed(error) from None
    charge("guard", Usage(calls=1, seconds=seconds))
    return verdict


def crashed(error: Exception) -> CallError:
    """Says where, and not what: the message may hold a key or the text that was checked."""
    if isinstance(error, CallError):
        error.role = "guard"
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"raised at {Path(place.filename).name}, line {place.lineno}"
    return CallError(type(error).__name__, where, role="guard")
