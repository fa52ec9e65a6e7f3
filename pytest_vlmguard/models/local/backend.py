"""One role's handle on a model that a worker thread runs."""

import asyncio
from difflib import get_close_matches
from importlib.util import find_spec

from pytest_vlmguard.core import FatalError, RejectedError, Reply, UsageError
from pytest_vlmguard.models.base import Backend, Call
from pytest_vlmguard.models.local.worker import BATCH_SIZE, Job, Weights, Worker
from pytest_vlmguard.models.settings import ModelSettings
from pytest_vlmguard.models.weights_hash import identify_folder


class LocalModel(Backend):
    """Calls have no deadline: they share the processor, and the token cap bounds each."""

    capacity = BATCH_SIZE
    is_free = True

    def __init__(self, role: str, settings: ModelSettings, name: str) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise UsageError(
                f'hf:{name} needs the `local` extra. Run `pip install ".[local]"` in the clone.'
            )
        super().__init__(role, settings, name=name, address=f"hf:{name}")
        self._worker: Worker | None = None

    async def _start(self) -> None:
        self._worker = Worker.share(Weights(self.name, self.settings.revision, self.settings.dtype))
        known, number_format = await asyncio.wrap_future(self._worker.ready)
        self._weights = await asyncio.to_thread(identify_folder, self.name)
        self._weights["number_format"] = number_format
        # Another model's option is ignored, so that a suite's target can be swapped.
        for option in self.settings.processor.keys() - known:
            for nearest in get_close_matches(option, known, n=1, cutoff=0.85):
                raise UsageError(
                    f"{self.address} has no processor option {option!r}. Did you mean {nearest!r}?"
                )

    async def _stop(self) -> None:
        if worker := self._worker:
            self._worker = None
            worker.release()

    async def deliver(self, call: Call) -> Reply:
        assert self._worker
        options = call.options
        if options.route == "moderations":
            raise FatalError("no moderations route", f"{self.address} has none. Name an endpoint.")
        if not any(m.text or m.images for m in call.conversation if m.role != "system"):
            raise RejectedError("empty prompt")
        job = Job(
            conversation=call.conversation,
            tools=call.tools,
            temperature=call.temperature,
            is_chat=options.route == "chat",
            max_tokens=call.max_tokens,
            logprobs=options.logprobs,
            settings=self.settings,
        )
        self._worker.submit(job)
        return await asyncio.wrap_future(job.future)
