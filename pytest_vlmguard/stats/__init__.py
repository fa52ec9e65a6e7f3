"""Pure functions of the outcome grid. NumPy and SciPy load with `stats.gate`, on first use."""

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats.fitness import unfit_for_baseline
from pytest_vlmguard.stats.rates import wilson
from pytest_vlmguard.stats.summary import Summary

__all__ = ["Summary", "summarize", "unfit_for_baseline", "wilson"]


def summarize(record: Record, baseline: Record | None) -> Summary:
    """Measure a run and gate it, by the settings in `record.gate`."""
    from pytest_vlmguard.stats.gate import decide

    return decide(record, baseline)
