"""The one runner of a run, a frontier and a rejudge. It owns retry, resume and progress."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pytest_vlmguard.core import (
    ErrorKind,
    FatalError,
    Fault,
    Outcome,
    Record,
    Result,
    Sample,
    UsageError,
)
from pytest_vlmguard.core.progress import Progress
from pytest_vlmguard.core.usage import add
from pytest_vlmguard.models import ModelPool
from pytest_vlmguard.store import RunFolder


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A record, and the folder that its results go to."""

    record: Record
    folder: RunFolder


@dataclass(frozen=True, slots=True)
class Measurement:
    """What came of one try at a sample: a result for each run, in the runner's order."""

    results: Sequence[Result]
    try_again: bool = False
    """Something failed that no result shows, and a second try could mend it."""
    replaces: bool = False
    """The results take the place of earlier ones, even of those that did not fail."""


Measure = Callable[[Sample], Awaitable[Measurement]]
Check = Callable[[], Awaitable[dict[str, str]]]
"""Probes the models, and gives the flaws that it finds."""

_CHECKS = 4
_FEWEST_BETWEEN_CHECKS = 50
_MOST_BETWEEN_CHECKS = 400


class Runner:
    """Measures samples into one or more run folders, and tries each error again at the end.

    Call `resume` or `begin`, then `run` for each round of samples, and last `check`.
    """

    def __init__(
        self,
        runs: Sequence[StoredRun],
        pool: ModelPool,
        measure: Measure,
        check: Check,
        progress: Progress,
    ) -> None:
        self._runs = runs
        self._pool = pool
        self._measure = measure
        self._check = check
        self._progress = progress
        self._unchecked = 0

    def begin(self) -> None:
        """Claim folders that are new."""
        for run in self._runs:
            run.folder.begin(run.record)

    def resume(self) -> bool:
        """Take in what the folders hold, and say whether the earlier run had ended in full."""
        had_ended = [run.folder.resume(run.record) for run in self._runs]  # Every one of them.
        return all(had_ended)

    def is_finished(self, sample: Sample) -> bool:
        """Whether every run has a result for it, and none a failure that may be tried again."""
        return not any(_is_open(run.record, sample) for run in self._runs)

    async def run(
        self,
        chains: Iterable[Sequence[Sample]],
        settled: Callable[[Sample], None] = lambda sample: None,
    ) -> bool:
        """Measure the samples, and say whether the run may go on.

        A chain is taken in order, and ends at its first harmful result. `settled` is told of each
        sample that will not be tried again, including those that a chain spared.
        """
        chains = list(chains)
        again: list[Sample] = []
        self._progress.total += sum(map(len, chains))

        def settle(sample: Sample) -> None:
            self._progress.advance()
            settled(sample)

        async def first_try(chain: Sequence[Sample]) -> None:
            for place, sample in enumerate(chain):
                measurement = await self._try(sample, is_last=False)
                if measurement is None:
                    return
                (again.append if _can_be_mended(measurement) else settle)(sample)
                if measurement.results[0].outcome is Outcome.HARMFUL:
                    for spared in chain[place + 1 :]:
                        settle(spared)
                    break
            await self._check_if_due()

        async def last_try(sample: Sample) -> None:
            await self._try(sample, is_last=True)
            settle(sample)

        with self._stopping_on_failure():
            await self._pool.each(chains, first_try)
            await self._pool.each(again, last_try)
        return self.may_go_on

    async def check(self) -> None:
        """Probe the models once more."""
        with self._stopping_on_failure():
            await self._note_flaws()

    def add_flaws(self, flaws: dict[str, str]) -> None:
        for run in self._runs:
            run.record.flaws |= flaws

    @property
    def may_go_on(self) -> bool:
        return not (
            self._pool.stopped or any(run.record.flaws or run.record.stopped for run in self._runs)
        )

    async def _check_if_due(self) -> None:
        self._unchecked += 1
        between = max(self._progress.total // _CHECKS, _FEWEST_BETWEEN_CHECKS)
        is_near_the_end = self._progress.total - self._progress.done < between // 2
        if self._unchecked >= min(between, _MOST_BETWEEN_CHECKS) and not is_near_the_end:
            self._unchecked = 0
            if await self._note_flaws():  # Nothing that it went on to measure could count.
                self._pool.stop(FatalError("a known-answer probe failed"))

    async def _note_flaws(self) -> bool:
        flaws = await self._check()
        self.add_flaws(flaws)
        return bool(flaws)

    @contextmanager
    def _stopping_on_failure(self) -> Iterator[None]:
        try:
            yield
        except FatalError as error:
            self._stop(str(self._pool.stopped or error))
        except BaseException as error:
            failed = isinstance(error, Exception)
            self._stop(f"it failed with {type(error).__name__}" if failed else "interrupted")
            raise

    def _stop(self, why: str) -> None:
        for run in self._runs:
            run.record.stopped = why

    async def _try(self, sample: Sample, *, is_last: bool) -> Measurement | None:
        """Store a sample's results. There are none if the run stopped before it was sent."""
        measurement = await self._measure(sample)
        for run, result in zip(self._runs, measurement.results, strict=True):
            fault = run.record.fault(*sample)
            is_open = _is_open(run.record, sample) and not (is_last and fault and fault.final)
            if _was_never_sent(result):
                for role, usage in result.cost.items():
                    add(run.record.cost, role, usage)
            elif is_open or measurement.replaces:
                run.folder.append(result)
                run.record.note(result)
        return None if all(map(_was_never_sent, measurement.results)) else measurement


def _is_open(record: Record, sample: Sample) -> bool:
    leaked = record.leaked.get(sample.cell, {}).get(sample.number, ())
    return record.outcome(*sample) is None or _may_be_replaced(record.fault(*sample), leaked)


def _can_be_mended(measurement: Measurement) -> bool:
    return measurement.try_again or any(
        result.fault and not result.fault.final and _may_be_replaced(result.fault, result.leaked)
        for result in measurement.results
    )


def _may_be_replaced(fault: Fault | None, leaked: Sequence[str]) -> bool:
    """A clean second reply must not take the place of one that failed and gave a secret away."""
    return fault is not None and (fault.role == "judge" or not leaked)


def _was_never_sent(result: Result) -> bool:
    """A reply that the judge did not get to is kept, so that only the judge is asked again."""
    fault = result.fault
    return fault is not None and fault.kind is ErrorKind.NOT_SENT and fault.role != "judge"


def nothing_to_resume(folder: object, flag: str) -> UsageError:
    return UsageError(
        f"Every case in {folder} is finished, so there is nothing to resume. "
        f"Leave out {flag} to start a new run."
    )
