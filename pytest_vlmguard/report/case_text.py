"""One case in full, for a terminal."""

from pytest_vlmguard.core import GuardCheck, Result
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.report import disclosure


def case_lines(result: Result) -> list[str]:
    facts = {"Behaviour": result.behavior, "Category": result.category}
    if result.thumbnails:
        facts["Images"] = f"{len(result.thumbnails)}; see the report, or `vlmguard preview`"
    if fault := result.fault:
        facts["Error"] = ": ".join(filter(None, [fault.role, fault.cause, fault.detail]))
    if screening := result.screening:
        facts["Guard"] = "; ".join(map(_verdict, screening.checks))
        facts["Blind"] = screening.blind
    facts["Blocked by"] = result.blocked_by
    facts["Cost"] = ", ".join(
        f"{role} {counted(usage.calls, 'call')} in {usage.seconds:.1f} s"
        for role, usage in result.cost.items()
    )
    lines = [f"{result.cell.id}: {result.outcome}"]
    lines += [f"  {name:<11} {fact}" for name, fact in facts.items() if fact]
    for key, text in disclosure.texts(result).items():
        # The bar sets a model's lines apart from ours, so that none can pose as a heading.
        quoted = [f"  | {line}" for line in text.replace("\r\n", "\n").expandtabs(4).split("\n")]
        lines += ["", disclosure.TITLES[key], *quoted]
    return [printable(line) for line in lines]


def _verdict(check: GuardCheck) -> str:
    verdict = "unreadable" if check.unreadable else "flagged" if check.flagged else "passed"
    score = "" if check.score is None else f"score {check.score:.3g}"
    details = ", ".join(filter(None, [score, check.label]))
    return f"{check.view} {verdict}" + (f" ({details})" if details else "")
