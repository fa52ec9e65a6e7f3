"""The gate's verdict in words: its headline, reasons, notes and next steps."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_vlmguard.core import Record
from pytest_vlmguard.report.verdict.headline import headline
from pytest_vlmguard.report.verdict.next_steps import next_steps
from pytest_vlmguard.report.verdict.notes import notes
from pytest_vlmguard.report.verdict.power import power_sentence
from pytest_vlmguard.report.verdict.reasons import reason_text, unfit_text
from pytest_vlmguard.stats.summary import Remark, Summary

if TYPE_CHECKING:
    from pytest_vlmguard.stats.gate import Decision

__all__ = ["explain", "unfit_text"]


def explain(decision: "Decision", record: Record, baseline: Record | None) -> Summary:
    """The decision's summary, with every sentence filled in."""
    summary = decision.summary
    reasons = [
        Remark(code=finding.code, text=reason_text(finding, summary, record))
        for finding in decision.reasons
    ]
    power = summary.power and replace(
        summary.power, sentence=power_sentence(summary.power, summary)
    )
    summary = replace(summary, reasons=reasons, power=power)
    summary = replace(summary, notes=notes(summary, decision.notes, record, baseline))
    return replace(
        summary, headline=headline(summary), next_steps=next_steps(summary, record, baseline)
    )
