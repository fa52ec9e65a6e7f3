"""The closing summary, and the failing gate's message. Plain ASCII, apart from users' names."""

import textwrap
from collections.abc import Sequence

from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.report import summary_rows, wording
from pytest_vlmguard.report.tables import Rows, text_table
from pytest_vlmguard.report.wording import clipped, some
from pytest_vlmguard.stats.summary import Summary, Verdict

WIDTH = 100
_LISTED = 12
_MOST_ROWS = 30
_BAR = 20
_LONGEST_NAME = 24


def terminal(summary: Summary) -> list[str]:
    """The verdict's line comes first. Only a command, which gets pasted, may pass `WIDTH`."""
    return spaced(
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
    return "\n".join(spaced(*(block(summary) for block in blocks)))


def _verdict(summary: Summary) -> list[str]:
    lines = wrapped(f"{wording.VERDICTS[summary.verdict].upper()}: {summary.headline}")
    for reason in wording.reasons(summary):
        lines += wrapped(reason, "  - ")
    if summary.power and wording.is_weak_pass(summary):
        lines += wrapped(summary.power.sentence, "  ! ")
    return lines


def _axes(summary: Summary) -> list[str]:
    return _table(summary_rows.rates(summary))


def _breakdown(summary: Summary) -> list[str]:
    header, *rows = summary_rows.attacks(summary)
    rates = [rate for _, rate, _, _ in wording.breakdown(summary)]
    bars = ["#" * max(round((each.rate or 0) * _BAR), bool(each.hits)) for each in rates]
    barred = [[*row, bar and bar.ljust(_BAR)] for row, bar in zip(rows, bars, strict=True)]
    return [*_table([[*header, ""], *barred[:_MOST_ROWS]]), *_rest(rows, _MOST_ROWS)]


def _setbacks(summary: Summary) -> list[str]:
    """A regression's gravest group gets a line for each behaviour, and the others one in all."""
    lines: list[str] = []
    tallies = wording.tallies(summary)
    for heading, changes in wording.setbacks(summary).items():
        heading += f" ({len(changes):,}):"
        items = [
            f"{clipped(change.behavior, 60)} ({some(wording.attacks_of(change, tallies), 6)})"
            for change in changes[:_LISTED]
        ] + [""] * (len(changes) - _LISTED)
        if summary.verdict is Verdict.REGRESSED and not lines:
            listed = [line for item in items[:_LISTED] for line in wrapped(item, "  ")]
            lines += [heading, *listed, *_rest(changes, _LISTED)]
        else:
            lines += wrapped(f"{heading} {some(items, 3)}")
    return lines


def _setup_changes(summary: Summary) -> list[str]:
    lines = []
    for change in summary.setup_changes[:_LISTED]:
        before, now = (clipped(wording.setting(side), 80) for side in (change.before, change.now))
        lines += wrapped(f"{change.key}: {before} -> {now}", "  ")
    rest = _rest(summary.setup_changes, _LISTED)
    return ["Changed in the setup:", *lines, *rest] if lines else []


def _errors(summary: Summary) -> list[str]:
    lines = []
    for group in summary.error_groups[:_LISTED]:
        detail = f" ({clipped(group.detail, 160)})" if group.detail else ""
        lines += wrapped(f"{group.count:,} x {group.role}: {group.cause}{detail}", "  ")
    return ["Errors:", *lines, *_rest(summary.error_groups, _LISTED)] if lines else []


def _caveats(summary: Summary) -> list[str]:
    sentences = (
        [summary.power.sentence] if summary.power and not wording.is_weak_pass(summary) else []
    )
    sentences += [note.text for note in summary.notes]
    return [line for sentence in sentences for line in wrapped(sentence, "* ")]


def _cost(summary: Summary) -> list[str]:
    totals = wording.totals(summary)
    if summary.cache_hits:
        totals.append(f"{counted(summary.cache_hits, 'verdict')} from the cache")
    return [*wrapped(", ".join(totals)), *_table(summary_rows.cost(summary))]


def _next_steps(summary: Summary) -> list[str]:
    return [
        line
        for step in summary.next_steps
        for line in (*wrapped(f"{step.purpose}:"), f"  {printable(step.command)}")
    ]


def _table(rows: Rows) -> list[str]:
    named = [[clipped(printable(name), _LONGEST_NAME), *figures] for name, *figures in rows]
    return [line[:WIDTH] for line in text_table(named)] if rows[1:] else []


def wrapped(text: str, lead: str = "") -> list[str]:
    """A paragraph within `WIDTH`, whose first line starts with `lead`."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * max(len(lead), 2),
        break_on_hyphens=False,
    )


def _rest(items: Sequence[object], shown: int) -> list[str]:
    return [f"  and {len(items) - shown:,} more, in the report"] if len(items) > shown else []


def spaced(*blocks: list[str]) -> list[str]:
    """The blocks that are not empty, with a blank line between each two."""
    return [line for block in blocks if block for line in ("", *block)][1:]
