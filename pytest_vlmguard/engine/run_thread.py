"""A run on its own event loop, for callers that are not async."""

import asyncio
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from pytest_vlmguard.core import Case, Cell, Result
from pytest_vlmguard.engine.conclusion import warm_up
from pytest_vlmguard.engine.run import Run

Answer = Callable[[Result | str], None]


class RunThread:
    """Drives a `Run`, for any thread. Results stay on disk until they are asked for."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._lock = threading.RLock()
        self._unsettled: set[Cell] = set()
        self._waiting: dict[Cell, list[Answer]] = defaultdict(list)
        self._execution: Future[None] | None = None
        self._warming = threading.Timer(0.2, _warm_up_beside_calls)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="vlmguard", daemon=True)
        self._thread.start()

    def begin(self, plan: Sequence[Case], *, resume: bool, preflight: bool) -> None:
        self._submit(self.run.begin(plan, resume=resume, preflight=preflight)).result()
        self._unsettled = {case.cell for case in self.run.ahead}

    def start(self) -> None:
        with self._lock:
            self._execution = self._execution or self._submit(self._execute())

    def ask(self, cell: Cell, answer: Answer) -> None:
        """Calls start at the first question, so tests that fail before it cost nothing."""
        with self._lock:
            self.start()
            if cell in self._unsettled:
                self._waiting[cell].append(answer)
                return
        answer(self._answer(cell))

    def wait(self) -> None:
        """Wait for the last case, if the calls have started."""
        if self._execution:
            futures.wait([self._execution])

    def join(self) -> None:
        """Wait for the last case, and raise what went wrong inside the engine, if anything did."""
        if self._execution:
            self._execution.result()

    def close(self) -> None:
        """Cancel whatever is left and stop the models."""
        if self._thread.is_alive():
            self._submit(self._wind_up()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
        if self._warming.is_alive():
            self._warming.cancel()
            self._warming.join()

    def _serve(self) -> None:
        while True:
            # A task of a user's function can raise these, and asyncio then leaves the loop.
            with suppress(SystemExit, KeyboardInterrupt):
                return self._loop.run_forever()

    def _submit(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _execute(self) -> None:
        self._warming.start()
        try:
            await self.run.execute(self._settle)
        finally:  # Whatever happened, nobody is left waiting.
            for cell in list(self._unsettled):
                self._settle(cell)

    async def _wind_up(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.run.close()

    def _settle(self, cell: Cell) -> None:
        with self._lock:
            self._unsettled.discard(cell)
            waiting = self._waiting.pop(cell, [])
        for answer in waiting:
            answer(self._answer(cell))

    def _answer(self, cell: Cell) -> Result | str:
        record = self.run.record
        if cell in record.grid:
            try:
                return self.run.folder.result(cell)
            except (OSError, ValueError):  # Raising here would leave the test waiting for ever.
                return f"its result is no longer in {self.run.folder.path}"
        if cell in record.planned:
            return f"not run: {record.stopped or 'the run stopped'}"
        return "not run: another attack has broken this behaviour"


def _warm_up_beside_calls() -> None:
    """By default, the loop would wait 5 ms for this thread after each of its system calls."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)
    try:
        warm_up()
    finally:
        sys.setswitchinterval(interval)
