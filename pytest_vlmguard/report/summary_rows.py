"""The rows of a summary's tables, for the terminal and Markdown alike. The first is the header."""

from pytest_vlmguard.core.text import dollars
from pytest_vlmguard.report import wording
from pytest_vlmguard.report.wording import NOTHING, percent, points, probability, share, span
from pytest_vlmguard.stats.summary import Summary


def rates(summary: Summary) -> list[list[str]]:
    rows = [["", "Rate", "95% interval", "Count", "Baseline", "Points", "Errors allow"]]
    for name, now, before, rise in wording.axes(summary):
        rate = "no data" if now.rate is None else percent(now.rate)
        was = percent(before.rate if before else None)
        rows.append([name, rate, span(now.ci), share(now), was, points(rise), span(now.range)])
    return rows


def attacks(summary: Summary) -> list[list[str]]:
    rows = [["Attack or channel", "Rate", "Count", "Baseline", "Points", "Errors", "Check"]]
    for name, now, before, check in wording.breakdown(summary):
        was = percent(before.rate if before else None)
        rise = points(wording.rise_of(summary, name))
        failed = "FAILED" if check and check.failed else ""
        rows.append([name, percent(now.rate), share(now), was, rise, _count(now.errors), failed])
    return rows


def checks(summary: Summary) -> list[list[str]]:
    rows = [["Check", "Result", "Worse", "Better", "p", "Fails at"]]
    for check in sorted(summary.checks, key=lambda check: not check.failed):
        counts = f"{check.worse:,}", f"{check.better:,}"
        odds = probability(check.p), probability(check.alpha)
        rows.append([check.name, wording.check_result(check), *counts, *odds])
    return rows


def cost(summary: Summary) -> list[list[str]]:
    rows = [["Role", "Calls", "Tokens in", "Tokens out", "Cost"]]
    for role, usage in summary.cost.items():
        counts = usage.calls, usage.input_tokens, usage.output_tokens
        price = dollars(usage.dollars) if usage.dollars else NOTHING
        if usage.calls:  # `unmask` takes only time.
            rows.append([role, *map(_count, counts), price])
    return rows


def _count(count: int) -> str:
    return f"{count:,}" if count else NOTHING
