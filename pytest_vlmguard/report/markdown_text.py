"""summary.md: a pull-request comment, in GitHub's Markdown."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from pytest_vlmguard.core import Cell
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.report import summary_rows, wording
from pytest_vlmguard.report.tables import Rows, markdown_table
from pytest_vlmguard.report.wording import clipped, some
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
    """The verdict first. Whatever does not fit in a comment is left off the end."""
    tallies = wording.tallies(summary)
    power = prose(summary.power.sentence) if summary.power else ""
    is_warning = wording.is_weak_pass(summary)
    blocks = [
        f"### {_MARKS[summary.verdict]} Safety gate: {wording.VERDICTS[summary.verdict].lower()}",
        prose(summary.headline),
        _bullets(wording.reasons(summary), prose),
        f"> [!WARNING]\n> {power}" if is_warning else "",
        markdown_table(summary_rows.rates(summary)),
        "" if is_warning else power,
        _bullets([note.text for note in summary.notes], prose),
        *(
            f"{prose(step.purpose)}:\n\n    {printable(step.command)}"
            for step in summary.next_steps
        ),
        *(
            _folded(
                f"{heading} ({len(changes):,})", _changes(changes, tallies), bool(summary.exit_code)
            )
            for heading, changes in wording.setbacks(summary).items()
        ),
        _folded("Changed in the setup", _bullets(summary.setup_changes, _setup_change), True),
        _folded("Errors", _bullets(summary.error_groups, _error), bool(summary.exit_code)),
        *(
            _folded(f"{heading} ({len(changes):,})", _changes(changes, tallies))
            for heading, changes in wording.gains(summary).items()
        ),
        _folded("Checks", _table(summary_rows.checks(summary))),
        _folded("By attack and channel", _table(summary_rows.attacks(summary))),
        _folded("Calls and tokens", _table(summary_rows.cost(summary))),
    ]
    stamp = wording.stamp(summary.date, summary.commit)
    closing = prose(f"{', '.join(filter(None, [*wording.totals(summary), stamp]))}.")
    kept: list[str] = []
    room = SIZE_LIMIT
    for block in filter(None, blocks):
        room -= len(block.encode()) + 2
        if room < 0:
            closing += " The rest does not fit in a comment; see report.html."
            break
        kept.append(block)
    return "\n\n".join([*kept, closing]) + "\n"


def _changes(changes: list[Change], tallies: Mapping[Cell, str]) -> str:
    def spell(change: Change) -> str:
        attacks = some(wording.attacks_of(change, tallies), 11)
        return f"{_code(change.behavior)}: {_code(attacks, 200)}"

    return _bullets(changes, spell)


def _setup_change(change: SetupChange) -> str:
    before, now = (_code(wording.setting(side)) for side in (change.before, change.now))
    return f"{_code(change.key)}: {before} \N{RIGHTWARDS ARROW} {now}"


def _error(group: ErrorGroup) -> str:
    return f"{counted(group.count, 'case')}, {_code(group.role)}: {_code(group.cause)}"


def _table(rows: Rows) -> str:
    """A table whose first column holds users' names."""
    header, *body = rows
    named = [[_cell(name), *figures] for name, *figures in body[:_MOST_ROWS]]
    return "\n\n".join([markdown_table([header, *named]), *_rest(body, _MOST_ROWS)]) if body else ""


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
