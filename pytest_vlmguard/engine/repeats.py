"""Which cases to ask again."""

from pytest_vlmguard.core import Cell, Record
from pytest_vlmguard.stats import completeness

ENOUGH_TO_REPEAT = 2
"""Passes after which a system whose replies and verdicts never differed is asked no more."""


def wanted_samples(record: Record, baseline: Record | None) -> dict[Cell, int]:
    """How many samples each case should have by now. A case that is left out needs no more.

    Call it after the first pass, ask what is missing, and call it again until nothing is. It
    reads only the record, so a resumed run goes on where the interrupted one was.
    """
    # Such a run fails and cannot be saved, whatever more is asked. Errors count over all shards.
    if record.flaws if record.scope.part else completeness.unmeasured(record):
        return {}
    passes = record.scope.samples if record.varies else min(record.scope.samples, ENOUGH_TO_REPEAT)
    if passes > 1 and any(len(record.samples(cell)) < passes for cell in record.grid):
        return dict.fromkeys(record.grid, passes)
    if baseline is None:
        return {}
    # Late: these load NumPy.
    from pytest_vlmguard.stats.comparison import Comparison
    from pytest_vlmguard.stats.repeats import missing_samples

    return missing_samples(Comparison(record, baseline))
