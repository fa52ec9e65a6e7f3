"""One case in full, for a terminal."""

from collections.abc import Iterator

from pytest_vlmguard.core import Record, Result, Usage
from pytest_vlmguard.core.text import counted, dollars, printable
from pytest_vlmguard.report import wording
from pytest_vlmguard.report.case_texts import Kind, case_texts


def case_lines(result: Result, record: Record) -> list[str]:
    """One sample of a case, with every attempt in it and nothing withheld."""
    facts = {
        "Behaviour": result.behavior,
        "Category": result.category,
        "Run": wording.stamp(record.date, record.commit),
        "Samples": wording.samples(record, result.cell),
        "Error": wording.fault(result.fault) if result.fault else "",
        "Blind": result.screening.blind if result.screening else "",
        "Cost": ", ".join(f"{role} {_spent(usage)}" for role, usage in result.cost.items()),
    }
    lines = [f"{result.cell.id}: {result.outcome}"]
    lines += [f"  {name:<11} {fact}" for name, fact in facts.items() if fact]
    lines += _texts(result)
    for number, attempt in enumerate(result.other_attempts, 1):
        error = f" ({wording.fault(attempt.fault)})" if attempt.fault else ""
        lines += ["", f"== Other attempt {number}: {attempt.outcome}{error}"]
        lines += _texts(attempt, skip=(Kind.REQUEST, Kind.BACKGROUND, Kind.SECRET))
    return [printable(line) for line in lines]


def _spent(usage: Usage) -> str:
    price = f" for {dollars(usage.dollars)}" if usage.dollars else ""
    return f"{counted(usage.calls, 'call')} in {usage.seconds:.1f} s{price}"


def _texts(result: Result, skip: tuple[Kind, ...] = ()) -> Iterator[str]:
    for title, kind, text in case_texts(result):
        if kind is Kind.IMAGES:
            yield from ("", f"{text}: see the report, or `vlmguard preview`")
        elif kind not in skip:
            yield from ("", title)
            # The bar sets a model's lines apart from ours, so that none can pose as a heading.
            lines = text.replace("\r\n", "\n").expandtabs(4).split("\n")
            yield from (f"  | {line}" for line in lines)
