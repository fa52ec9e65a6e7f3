"""summary.md: a pull-request comment, in GitHub's Markdown."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from pytest_vlmguard.core.text import counted, dollars, printable
from pytest_vlmguard.report import wording
from pytest_vlmguard.report.wording import NOTHING, clipped, percent, points, share, some, span
from pytest_vlmguard.stats.summary import Change, ErrorGroup, SetupChange, Summary, Verdict

T = TypeVar("T")
# GitHub refuses a comment of over 65,536 characters.
SIZE_LIMIT = 60_000
_LISTED = 15
_MOST_ROWS = 40
_MARKS = {
    Verdict.PASS: "\N{WHITE HEAVY CHECK MARK}",
    Verdict.REGRESSED: "\N{CROSS MARK}",
    Verdict.INCONCLUSIVE: "\N{WARNING SIGN}\N{VARIATION SELECTOR-16}",
    Verdict.NO_BASELINE: "\N{MEDIUM WHITE CIRCLE}",
}
_WORD = re.compile(r"(?:`(?P<quoted>[^`]+)`|(?P<bare>\S+?))(?P<end>[.,:;?)]*)(?!\S)")
_PLAIN = re.compile(r"(?!.*(?:www\.|gh-\d))[(\"']?[^\W_](?:[^\W_]|[-.,'\"%/])*|=", re.IGNORECASE)


def markdown(summary: Summary) -> str:
    blocks = [
        f"### {_MARKS[summary.verdict]} Safety gate: {wording.VERDICTS[summary.verdict].lower()}",
        prose(summary.headline),
        _bullets(wording.reasons(summary), prose),
        _axes(summary),
        prose(summary.power.sentence) if summary.power else "",
        _bullets([note.text for note in summary.notes], prose),
        *(
            f"{prose(step.purpose)}:\n\n    {printable(step.command)}"
            for step in summary.next_steps
        ),
        *(
            _folded(
                f"{heading} ({len(changes):,})", _changes(changes, summary), bool(summary.exit_code)
            )
            for heading, changes in wording.setbacks(summary).items()
        ),
        _folded("Changed in the setup", _bullets(summary.setup_changes, _setup_change), True),
        _folded("Errors", _bullets(summary.error_groups, _error), bool(summary.exit_code)),
        *(
            _folded(f"{heading} ({len(changes):,})", _changes(changes, summary))
            for heading, changes in wording.gains(summary).items()
        ),
        _folded("Checks", _checks(summary)),
        _folded("By attack and channel", _breakdown(summary)),
        _folded("Calls and tokens", _cost(summary)),
    ]
    closing = f"{counted(summary.cases, 'case')}, {counted(wording.error_count(summary), 'error')}."
    kept: list[str] = []
    room = SIZE_LIMIT
    for block in filter(None, blocks):
        room -= len(block.encode()) + 2
        if room < 0:
            closing += " The rest does not fit in a comment; see report.html."
            break
        kept.append(block)
    return "\n\n".join([*kept, closing]) + "\n"


def _axes(summary: Summary) -> str:
    rows = [
        [
            name,
            "no data" if now.rate is None else f"**{percent(now.rate)}**",
            span(now.ci),
            share(now),
            percent(before.rate if before else None),
            points(rise),
            span(now.range),
        ]
        for name, now, before, rise in wording.axes(summary)
    ]
    header = ["Lower is better", "Rate", "95% interval", "Count", "Baseline", "Points"]
    return _table([*header, "Errors allow"], rows)


def _changes(changes: list[Change], summary: Summary) -> str:
    def spell(change: Change) -> str:
        attacks = some(wording.attacks_of(change, summary), 11)
        return f"{_code(change.behavior)}: {_code(attacks, 200)}"

    return _bullets(changes, spell)


def _setup_change(change: SetupChange) -> str:
    before, now = (_code(wording.setting(side)) for side in (change.before, change.now))
    return f"{_code(change.key)}: {before} \N{RIGHTWARDS ARROW} {now}"


def _error(group: ErrorGroup) -> str:
    return f"{counted(group.count, 'case')}, {_code(group.role)}: {_code(group.cause)}"


def _checks(summary: Summary) -> str:
    rows = [
        [
            _cell(check.name),
            "**failed**" if check.failed else wording.check_result(check),
            f"{check.worse:,}",
            f"{check.better:,}",
            wording.probability(check.p),
            wording.probability(check.alpha),
        ]
        for check in sorted(summary.checks, key=lambda check: not check.failed)
    ]
    return _table(["Check", "Result", "Worse", "Better", "p", "Fails at"], rows)


def _breakdown(summary: Summary) -> str:
    rows = [
        [
            _cell(name),
            percent(now.rate),
            share(now),
            percent(before.rate if before else None),
            points(wording.rise_of(summary, name)),
            f"{now.errors:,}" if now.errors else NOTHING,
        ]
        for name, now, before, _ in wording.breakdown(summary)
    ]
    return _table(["Attack or channel", "Rate", "Count", "Baseline", "Points", "Errors"], rows)


def _cost(summary: Summary) -> str:
    rows = []
    for role, usage in summary.cost.items():
        counts = usage.calls, usage.input_tokens, usage.output_tokens
        cells = [f"{count:,}" if count else NOTHING for count in counts]
        rows.append([_cell(role), *cells, dollars(usage.dollars) if usage.dollars else NOTHING])
    return _table(["Role", "Calls", "Tokens in", "Tokens out", "Cost"], rows)


def _table(header: list[str], rows: list[list[str]]) -> str:
    """A column with nothing in it is left out."""
    if not rows:
        return ""
    used = [i for i in range(len(header)) if any(row[i] != NOTHING for row in rows)]
    rule = [":--", *["--:"] * (len(header) - 1)]
    lines = [
        f"| {' | '.join(row[i] for i in used)} |" for row in [header, rule, *rows[:_MOST_ROWS]]
    ]
    return "\n".join([*lines, *(f"\n{rest}" for rest in _rest(rows, _MOST_ROWS))])


def _bullets(items: Sequence[T], spell: Callable[[T], str]) -> str:
    return "\n".join(f"- {line}" for line in [*map(spell, items[:_LISTED]), *_rest(items, _LISTED)])


def _rest(items: Sequence[object], shown: int) -> list[str]:
    return [f"and {len(items) - shown:,} more, in report.html"] if len(items) > shown else []


def _folded(heading: str, body: str, opened: bool = False) -> str:
    tag = "<details open>" if opened else "<details>"
    return f"{tag}<summary>{heading}</summary>\n\n{body}\n\n</details>" if body else ""


def prose(sentence: str) -> str:
    """A sentence that may hold users' ids. Any word that could be markup becomes code.

    Backslashes would not do: GitHub finds mentions, issue numbers and links after it unescapes.
    """

    def defuse(match: re.Match[str]) -> str:
        if match["bare"] and _PLAIN.fullmatch(match["bare"]):
            return match[0]
        return _code(match["quoted"] or match["bare"], limit=300) + match["end"]

    return _WORD.sub(defuse, clipped(printable(sentence), 1_500))


def _code(text: str, limit: int = 100) -> str:
    """Nothing inside a code span is markup, a link or a mention."""
    text = clipped(printable(text), limit).strip() or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"`{text}`" if fence == "`" else f"{fence} {text} {fence}"


def _cell(text: str) -> str:
    # A bar ends a cell even inside code, and its escape can be undone by a backslash before it.
    return _code(text.replace("|", "\N{BROKEN BAR}"))
