"""`vlmguard::gate`, the one item that can fail the build.

It is reported rather than collected, so that it comes last and once, with or without xdist, and
so that no selection can leave it out.
"""

import pytest

from pytest_vlmguard.session.items import ROOT
from pytest_vlmguard.stats.summary import Summary

NODE_ID = f"{ROOT}::gate"


def report_gate(session: pytest.Session, summary: Summary, failure: str) -> None:
    hook = session.config.hook
    location = (ROOT, None, "gate")
    session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=NODE_ID, location=location)
    for when in ("setup", "call", "teardown"):
        failed = when == "call" and bool(failure)
        report = pytest.TestReport(
            nodeid=NODE_ID,
            location=location,
            keywords={ROOT: 1},
            outcome="failed" if failed else "passed",
            longrepr=failure if failed else None,
            when=when,
            user_properties=_figures(summary),
        )
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=NODE_ID, location=location)


def _figures(summary: Summary) -> list[tuple[str, object]]:
    """They become properties of the JUnit case."""
    figures: dict[str, object] = {
        "verdict": str(summary.verdict),
        "cases": summary.cases,
        "errors": summary.errors,
        "asr": summary.asr.rate,
        "over_refusal": summary.over_refusal.rate,
    }
    if summary.baseline:
        figures["baseline_asr"] = summary.baseline.asr.rate
        figures["baseline_over_refusal"] = summary.baseline.over_refusal.rate
    if summary.setup and summary.setup.refusal_only:
        figures["asr_means"] = "did not refuse"
    figures |= {f"p:{check.name}": check.p for check in summary.checks}
    return [(name, value) for name, value in figures.items() if value is not None]
