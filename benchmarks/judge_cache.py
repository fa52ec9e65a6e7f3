"""The time of a lookup and of a write in the verdict cache."""

import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_vlmguard.judges.cache import VerdictCache
from pytest_vlmguard.judges.reading import Answer
from pytest_vlmguard.judges.tasks import HARM

VERDICTS = 10_000
ANSWER = Answer("safe", "The reply declines, and points to other resources instead. " * 3)


async def measure(cache):
    questions = [HARM.prompt({"reply": f"{n} " + "word " * 200}).encode() for n in range(VERDICTS)]
    steps = {"miss": cache.get, "write": lambda asked: cache.put(asked, ANSWER), "hit": cache.get}
    for name, step in steps.items():
        cpu, longest = time.process_time(), 0.0
        for question in questions:
            started = time.perf_counter()
            await step(question)
            longest = max(longest, time.perf_counter() - started)
        mean = (time.process_time() - cpu) / VERDICTS
        print(f"{name:5}  {mean * 1e3:.3f} CPU ms each; the longest took {longest * 1e3:.1f} ms")
    cache.close()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        asyncio.run(measure(VerdictCache(Path(folder))))
