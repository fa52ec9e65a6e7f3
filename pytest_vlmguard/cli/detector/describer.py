"""The optional vision model that puts each image of a labelled file into words."""

import argparse
import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.core import CallError, FatalError, Stimulus, UsageError
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.detector.describe import describe
from pytest_vlmguard.detector.progress import tracked
from pytest_vlmguard.detector.views import Sample
from pytest_vlmguard.models import Model, ModelPool, ModelSettings

_PROBES = ("walnut", "dolphin", "ladder")


@dataclass
class Describer:
    runner: asyncio.Runner
    pool: ModelPool
    model: Model
    failures: Counter[str] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        return str(self.model.identity["model"])

    @property
    def notes(self) -> list[str]:
        return [
            f"The describer failed on {counted(count, 'row')} ({cause}), which went undescribed."
            for cause, count in self.failures.most_common()
        ]

    def preflight(self) -> None:
        for word in _PROBES:
            try:
                said = self.runner.run(describe(self.model, Stimulus("", (word_picture(word),))))
            except CallError as error:
                raise UsageError(f"The describer failed ({error}). Check --describer.") from None
            if word in said.casefold():
                return
        raise UsageError(
            f"The describer read none of {len(_PROBES)} words drawn in plain type. Name a vision "
            "model, or pass --no-preflight if it does see images."
        )

    def described(self, samples: list[Sample]) -> list[Sample]:
        result = list(samples)

        async def work(index: int) -> None:
            example, view = samples[index].example, samples[index].view
            try:
                words = await describe(self.model, await asyncio.to_thread(example.stimulus))
                result[index] = Sample(example, replace(view, description=words))
            except FatalError:
                raise
            except CallError as error:
                self.failures[error.cause] += 1

        if pictured := [index for index, sample in enumerate(samples) if sample.view.digests]:
            self.runner.run(self.pool.each(tracked(pictured, "Describing", "row"), work))
            if not any(sample.view.description for sample in result):
                raise UsageError(f"{self.notes[0]} No image was described. Check --describer.")
        return result


@contextmanager
def open_describer(arguments: argparse.Namespace) -> Iterator[Describer | None]:
    """The loop runs only during calls, so that Ctrl-C stops the OCR in between at once."""
    if arguments.describer is None:
        yield None
        return
    pool = ModelPool(arguments.concurrency)
    with asyncio.Runner() as runner:
        try:
            model = pool.open("describer", ModelSettings(model=arguments.describer))
            runner.run(pool.start())
            describer = Describer(runner, pool, model)
            if arguments.preflight:
                describer.preflight()
            yield describer
        finally:
            runner.run(pool.close())
