"""Which jobs the model works on next."""

import torch

from pytest_vlmguard.models.local import continuous, padded
from pytest_vlmguard.models.local.loading import Loaded
from pytest_vlmguard.models.local.worker import BATCH_SIZE, Job

_PROMPTS_A_STEP = 2


class Scheduler:
    def __init__(self, loaded: Loaded) -> None:
        self.waiting: list[Job] = []
        self._loaded = loaded
        self._added = 0
        self._batch = continuous.ContinuousBatch(loaded) if continuous.suits(loaded) else None

    @property
    def idle(self) -> bool:
        return not self.waiting and not self._batch

    @torch.inference_mode()
    def advance(self) -> None:
        """Read a few prompts for each step of the batch.

        A step costs much the same for one row as for many. But to fill the batch first would hold
        back the first reply for a minute.
        """
        self.waiting = [job for job in self.waiting if not job.future.done()]
        is_step_due = not self.waiting or self._added >= _PROMPTS_A_STEP
        if self._batch is not None and (is_step_due or len(self._batch) >= BATCH_SIZE):
            self._added = 0
            self._batch.step()
        elif self._batch is not None and not self.waiting[0].temperature:
            self._added += 1
            job = self.waiting.pop(0)
            try:
                self._batch.add(job)
            except Exception as error:
                job.fail(error)
        elif self.waiting:
            jobs = padded.next_batch(self.waiting)
            self.waiting = [job for job in self.waiting if job not in jobs]
            padded.generate(self._loaded, jobs)
