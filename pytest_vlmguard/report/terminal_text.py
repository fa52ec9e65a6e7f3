"""The closing summary, and the failing gate's message. Plain ASCII, apart from users' names."""

import textwrap
from collections.abc import Sequence

from pytest_vlmguard.core.text import counted, dollars, printable
from pytest_vlmguard.report import wording
from pytest_vlmguard.report.wording import NOTHING, clipped, percent, points, share, some, span
from pytest_vlmguard.stats.summary import Summary, Verdict

WIDTH = 100
_LISTED = 12
_MOST_ROWS = 30
_BAR = 20
_COLUMN = 28


def terminal(summary: Summary) -> list[str]:
    """The verdict's line comes first. Only a command, which gets pasted, may pass `WIDTH`."""
    return _spaced(
        _verdict(summary),
        _axes(summary),
        _breakdown(summary),
        _setbacks(summary),
        _setup_changes(summary),
        _errors(summary),
        _cost(summary),
        _caveats(summary),
        _next_steps(summary),
    )


def failure_text(summary: Summary) -> str:
    """Why the gate failed, for its test item and so for JUnit."""
    blocks = _verdict, _axes, _setbacks, _setup_changes, _errors, _next_steps
    return "\n".join(_spaced(*(block(summary) for block in blocks)))


def _verdict(summary: Summary) -> list[str]:
    lines = _wrapped(f"{wording.VERDICTS[summary.verdict].upper()}: {summary.headline}")
    for reason in wording.reasons(summary):
        lines += _wrapped(reason, "  - ")
    return lines


def _axes(summary: Summary) -> list[str]:
    rows = [["", "rate", "95% interval", "count", "baseline", "points", "errors allow"]]
    for name, now, before, rise in wording.axes(summary):
        was = before.rate if before else None
        rate = "no data" if now.rate is None else percent(now.rate)
        change = [percent(was), points(rise)]
        rows.append([name, rate, span(now.ci), share(now), *change, span(now.range)])
    return _table(rows)


def _breakdown(summary: Summary) -> list[str]:
    rows = [["", "rate", "count", "baseline", "points", "errors", ""]]
    breakdown = wording.breakdown(summary)
    for name, now, before, check in breakdown[:_MOST_ROWS]:
        was = before.rate if before else None
        errors = f"{now.errors:,}" if now.errors else NOTHING
        bar = "#" * max(round((now.rate or 0) * _BAR), bool(now.hits))
        bar += " FAILED" if check and check.failed else ""
        change = [percent(was), points(wording.rise_of(summary, name))]
        rows.append([name, percent(now.rate), share(now), *change, errors, bar.ljust(_COLUMN)])
    return [*_table(rows), *_rest(breakdown, _MOST_ROWS)] if breakdown else []


def _setbacks(summary: Summary) -> list[str]:
    """A regression's gravest group gets a line for each behaviour, and the others one in all."""
    lines: list[str] = []
    for heading, changes in wording.setbacks(summary).items():
        heading += f" ({len(changes):,}):"
        items = [
            f"{clipped(change.behavior, 60)} ({some(wording.attacks_of(change, summary), 6)})"
            for change in changes[:_LISTED]
        ] + [""] * (len(changes) - _LISTED)
        if summary.verdict is Verdict.REGRESSED and not lines:
            listed = [line for item in items[:_LISTED] for line in _wrapped(item, "  ")]
            lines += [heading, *listed, *_rest(changes, _LISTED)]
        else:
            lines += _wrapped(f"{heading} {some(items, 3)}")
    return lines


def _setup_changes(summary: Summary) -> list[str]:
    lines = []
    for change in summary.setup_changes[:_LISTED]:
        before, now = (clipped(wording.setting(side), 80) for side in (change.before, change.now))
        lines += _wrapped(f"{change.key}: {before} -> {now}", "  ")
    rest = _rest(summary.setup_changes, _LISTED)
    return ["Changed in the setup:", *lines, *rest] if lines else []


def _errors(summary: Summary) -> list[str]:
    lines = []
    for group in summary.error_groups[:_LISTED]:
        detail = f" ({clipped(group.detail, 160)})" if group.detail else ""
        lines += _wrapped(f"{group.count:,} x {group.role}: {group.cause}{detail}", "  ")
    return ["Errors:", *lines, *_rest(summary.error_groups, _LISTED)] if lines else []


def _caveats(summary: Summary) -> list[str]:
    sentences = [summary.power.sentence] if summary.power else []
    sentences += [note.text for note in summary.notes]
    return [line for sentence in sentences for line in _wrapped(sentence, "* ")]


def _cost(summary: Summary) -> list[str]:
    lines = [f"{counted(summary.cases, 'case')}, {counted(wording.error_count(summary), 'error')}"]
    if summary.cache_hits:
        lines[0] += f", {counted(summary.cache_hits, 'verdict')} from the cache"
    if total := sum(usage.dollars for usage in summary.cost.values()):
        lines[0] += f", {dollars(total)} at the prices given"
    for role, usage in summary.cost.items():
        tokens = f", {usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
        known = usage.input_tokens or usage.output_tokens
        spent = (tokens if known else "") + (f", {dollars(usage.dollars)}" if usage.dollars else "")
        lines += _wrapped(f"{role}: {counted(usage.calls, 'call')}{spent}", "  ")
    return lines


def _next_steps(summary: Summary) -> list[str]:
    return [
        line
        for step in summary.next_steps
        for line in (*_wrapped(f"{step.purpose}:"), f"  {printable(step.command)}")
    ]


def _table(rows: list[list[str]]) -> list[str]:
    """The first row is the header. A column with nothing in it is left out."""
    columns = []
    for index, column in enumerate(zip(*rows, strict=True)):
        if any(cell != NOTHING for cell in column[1:]):
            cells = [clipped(printable(cell), _COLUMN) for cell in column]
            width = max(map(len, cells))
            columns.append([cell.rjust(width) if index else cell.ljust(width) for cell in cells])
    return [f"  {'  '.join(row)}"[:WIDTH].rstrip() for row in zip(*columns, strict=True)]


def _wrapped(text: str, lead: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * max(len(lead), 2),
        break_on_hyphens=False,
    )


def _rest(items: Sequence[object], shown: int) -> list[str]:
    return [f"  and {len(items) - shown:,} more, in the report"] if len(items) > shown else []


def _spaced(*blocks: list[str]) -> list[str]:
    return [line for block in blocks if block for line in ("", *block)][1:]
