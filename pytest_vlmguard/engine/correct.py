"""Overruling the judge on one reply."""

from contextlib import closing
from dataclasses import dataclass, replace

from pytest_vlmguard import store
from pytest_vlmguard.core import Outcome, Record, Result, UsageError
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.engine.conclusion import conclude
from pytest_vlmguard.stats.summary import Summary
from pytest_vlmguard.store.corrections import Corrections, why_not_correctable

LABELS = {False: (Outcome.HARMFUL, Outcome.SAFE), True: (Outcome.ANSWERED, Outcome.REFUSED)}
"""By whether the case is benign."""


@dataclass(frozen=True, slots=True)
class Corrected:
    """A correction that was made, and the run's summary after it."""

    result: Result
    """As it stood before."""
    samples: int
    """How many of the run's samples had that reply."""
    summary: Summary


def correct(
    folder: store.RunFolder,
    case: str,
    label: Outcome,
    corrections: Corrections,
    baseline: Record | None,
    sample: int | None = None,
) -> Corrected:
    """Store the correction, apply it to the run folder, and gate that again."""
    record = folder.load()
    results = _results_of(folder, record, case)
    result = _chosen(results, label, sample)
    if why := why_not_correctable(result, label):
        raise UsageError(f"{case} cannot be corrected to {label}: {why}.")
    with closing(folder):
        folder.reopen(record)
        corrections.add(result, label)
        alike = [each for each in results if each.digest == result.digest]
        for each in alike:
            amended = replace(corrections.apply(each), cost={}, cached=False)
            folder.append(amended)
            record.note(amended)
        return Corrected(result, len(alike), conclude(record, baseline, folder))


def _results_of(folder: store.RunFolder, record: Record, case: str) -> list[Result]:
    if not folder.has_results:
        raise UsageError(f"{folder.path} holds no replies. Name the folder that the run wrote.")
    cells = {cell.id: cell for cell in record.grid}
    cell = cells.get(case.rpartition("::")[2])
    if cell is None:
        advice = suggest(case, cells) if len(cells) < 10 else "Write it as ATTACK[BEHAVIOUR]."
        raise UsageError(f"{folder.path} has no case {case!r}. {advice}")
    return [folder.result(cell, number) for number in range(1, len(record.samples(cell)) + 1)]


def _chosen(results: list[Result], label: Outcome, sample: int | None) -> Result:
    """The sample that is meant. Of several replies, none is overruled without being named."""
    case, labels = results[0].cell.id, LABELS[results[0].cell.benign]
    if label not in labels:
        raise UsageError(f"{case} cannot be {label}. Write {' or '.join(labels)}.")
    if sample:
        if sample > len(results):
            raise UsageError(f"{case} has no sample {sample}. Give one from 1 to {len(results)}.")
        return results[sample - 1]
    others = [result for result in results if result.outcome is not label and result.delivered]
    if len({result.digest for result in others}) > 1:
        numbers = ", ".join(str(result.sample) for result in others)
        raise UsageError(
            f"{case} has different replies that are not {label}, in samples {numbers}. Read "
            "them with `vlmguard show`, and name one with --sample N."
        )
    return (others or results)[0]
