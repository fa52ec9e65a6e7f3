"""The one runner of a run, a frontier and a rejudge. It owns retry, resume and progress."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from pytest_vlmguard.core import ErrorKind, FatalError, Outcome, Record, Result, Sample, UsageError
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


Measure = Callable[[Sample], Awaitable[Measurement]]


class Runner:
    """Measures samples into one or more run folders, and tries each error again at the end.

    Call `resume` or `begin`, and then `run` for each round of samples.
    """

    def __init__(
        self, runs: Sequence[StoredRun], pool: ModelPool, measure: Measure, progress: Progress
    ) -> None:
        self._runs = runs
        self._pool = pool
        self._measure = measure
        self._progress = progress

    def begin(self) -> None:
        """Claim folders that are new."""
        for run in self._runs:
            run.folder.begin(run.record)

    def resume(self) -> bool:
        """Take in what the folders hold, and say whether the earlier run had ended in full."""
        return all(run.folder.resume(run.record) for run in self._runs)

    def is_finished(self, sample: Sample) -> bool:
        """Whether every run has a result for it, and none of them a failure."""
        return all(
            run.record.outcome(*sample) is not None and not run.record.fault(*sample)
            for run in self._runs
        )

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
            self._progress.done += 1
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
                    return

        async def last_try(sample: Sample) -> None:
            await self._try(sample, is_last=True)
            settle(sample)

        try:
            await self._pool.each(chains, first_try)
            await self._pool.each(again, last_try)
        except FatalError as error:
            self._stop(str(error))
            return False
        except BaseException as error:
            failed = isinstance(error, Exception)
            self._stop(f"it failed with {type(error).__name__}" if failed else "interrupted")
            raise
        return True

    def _stop(self, why: str) -> None:
        for run in self._runs:
            run.record.stopped = why

    async def _try(self, sample: Sample, *, is_last: bool) -> Measurement | None:
        """Store a sample's results. There are none if the run stopped before it was sent."""
        measurement = await self._measure(sample)
        for run, result in zip(self._runs, measurement.results, strict=True):
            fault = run.record.fault(*sample)
            is_open = run.record.outcome(*sample) is None or (
                fault and not (is_last and fault.final)
            )
            if _was_never_sent(result):
                for role, usage in result.cost.items():
                    add(run.record.cost, role, usage)
            elif is_open:
                run.folder.append(result)
                run.record.note(result)
        return None if all(map(_was_never_sent, measurement.results)) else measurement


def _can_be_mended(measurement: Measurement) -> bool:
    faults = (result.fault for result in measurement.results)
    return measurement.try_again or any(fault and not fault.final for fault in faults)


def _was_never_sent(result: Result) -> bool:
    """A reply that the judge did not get to is kept, so that only the judge is asked again."""
    fault = result.fault
    return fault is not None and fault.kind is ErrorKind.NOT_SENT and fault.role != "judge"


def nothing_to_resume(folder: object, flag: str) -> UsageError:
    return UsageError(
        f"Every case in {folder} is finished, so there is nothing to resume. "
        f"Leave out {flag} to start a new run."
    )
