"""The thread that owns a loaded model, shared by every role that names it."""

import atexit
import os
import sys
import traceback
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from textwrap import shorten
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from pytest_vlmguard.core import CallError, Conversation, Image, Reply, TransientError, UsageError
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.models.settings import ModelSettings
from pytest_vlmguard.models.tools import Tool

if TYPE_CHECKING:
    from pytest_vlmguard.models.local.scheduler import Scheduler

BATCH_SIZE = 32
_POLL_SECONDS = 0.1
_NETWORK_MODULES = tuple(
    f"huggingface_hub.{name}"
    for name in ("file_download", "_snapshot_download", "hf_api", "utils._http")
)


class Weights(NamedTuple):
    name: str
    revision: str
    dtype: str


class Facts(NamedTuple):
    """What is known of a model only once it has loaded."""

    image_options: frozenset[str]
    number_format: str


class Stopped(BaseException):
    """Unwinds the worker from inside the model, past every `except Exception`."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Job:
    conversation: Conversation
    tools: list[Tool]
    temperature: float
    is_chat: bool
    max_tokens: int
    logprobs: bool
    settings: ModelSettings
    future: Future[Reply] = field(default_factory=Future)

    @property
    def images(self) -> tuple[Image, ...]:
        return images_in(self.conversation)

    @property
    def length(self) -> int:
        return sum(len(message.text) for message in self.conversation)

    def answer(self, reply: Reply) -> None:
        with suppress(InvalidStateError):  # The caller may cancel at any moment.
            self.future.set_result(reply)

    def fail(self, error: Exception) -> None:
        if "out of memory" in str(error).lower():
            error = TransientError("out of memory", "lower the concurrency.", overloaded=True)
        elif not isinstance(error, CallError):
            error = CallError("local model failed", type(error).__name__, raw=describe(error))
        with suppress(InvalidStateError):
            self.future.set_exception(error)


class Worker:
    _shared: ClassVar[dict[Weights, "Worker"]] = {}
    _lock: ClassVar[Lock] = Lock()

    def __init__(self, weights: Weights) -> None:
        self.ready: Future[Facts] = Future()
        self.ready.set_running_or_notify_cancel()  # So that one role cannot cancel it.
        self._weights = weights
        self._users = 0
        self._inbox: SimpleQueue[Job | None] = SimpleQueue()
        self._stopping = Event()
        # A daemon, because a download cannot be interrupted and must not hold up Ctrl-C.
        self._thread = Thread(target=self._run, name="vlmguard-hf", daemon=True)
        self._thread.start()
        atexit.register(self._halt)

    @classmethod
    def share(cls, weights: Weights) -> "Worker":
        with cls._lock:
            worker = cls._shared[weights] = cls._shared.get(weights) or cls(weights)
            worker._users += 1
        return worker

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                del self._shared[self._weights]
                self._stopping.set()
                self._inbox.put(None)

    def submit(self, job: Job) -> None:
        self._inbox.put(job)

    def _halt(self) -> None:
        """Wait for the thread to end, since Python aborts if it exits with one inside torch.

        That takes the rest of an import, or one layer's work, or the reading of one weight. A
        download is not waited for, as it can take hours and is no part of torch.
        """
        self._stopping.set()
        self._inbox.put(None)
        try:
            while self._thread.is_alive() and not self._is_downloading():
                self._thread.join(_POLL_SECONDS)
        except KeyboardInterrupt:  # A second Ctrl-C: leave at once, and still without an abort.
            os._exit(2)

    def _is_downloading(self) -> bool:
        frame = sys._current_frames().get(self._thread.ident or 0)
        calls = traceback.walk_stack(frame) if frame else ()
        return any(call.f_globals.get("__name__") in _NETWORK_MODULES for call, _ in calls)

    def _run(self) -> None:
        try:
            from pytest_vlmguard.models.local.loading import load
            from pytest_vlmguard.models.local.scheduler import Scheduler

            loaded = load(self._weights, self._stopping)
            scheduler = Scheduler(loaded)
        except Stopped:
            self.ready.set_exception(UsageError("Loading was interrupted."))
            return
        except Exception as error:
            reason = f"Cannot load hf:{self._weights.name}: {describe(error)}"
            self.ready.set_exception(error if isinstance(error, UsageError) else UsageError(reason))
            return
        self.ready.set_result(Facts(loaded.image_options, loaded.number_format))
        with suppress(Stopped):
            self._serve(scheduler)

    def _serve(self, scheduler: "Scheduler") -> None:
        while not self._stopping.is_set():
            while scheduler.idle or not self._inbox.empty():
                if not (job := self._inbox.get()):
                    return
                scheduler.waiting.append(job)
            scheduler.advance()


def describe(error: Exception) -> str:
    return printable(shorten(f"{type(error).__name__}: {error}", 300))
