"""The gate's figures and rules. NumPy loads with `stats.gate`, on first use.

The modules here return numbers and codes. These two functions also have `report.verdict` put
them into words, which is the one place where this package imports a later one.
"""

from pytest_vlmguard.core import Record
from pytest_vlmguard.stats.completeness import unfit
from pytest_vlmguard.stats.rates import wilson
from pytest_vlmguard.stats.summary import Summary

__all__ = ["Summary", "summarize", "unfit_for_baseline", "wilson"]


def summarize(record: Record, baseline: Record | None) -> Summary:
    """Measure a run and gate it, by the settings in `record.gate`."""
    from pytest_vlmguard.report.verdict import explain
    from pytest_vlmguard.stats.gate import decide

    return explain(decide(record, baseline), record, baseline)


def unfit_for_baseline(record: Record) -> list[str]:
    """A sentence for each reason why the run may not become a baseline."""
    from pytest_vlmguard.report.verdict import unfit_text

    return [unfit_text(finding, record) for finding in unfit(record)]
