"""The summary's headline, and the commands to run next."""

import shlex
from pathlib import PurePath

from pytest_vlmguard.core import Cell, Record
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.stats import fitness
from pytest_vlmguard.stats.phrases import RATE_NAMES, joined, percent, some
from pytest_vlmguard.stats.summary import Check, Step, Summary, Verdict

_AXES = {"asr": "attack success", "over-refusal": "over-refusal"}
_MENDED_BY_RESUMING = {"stopped", "lost", "errors", "attack-errors", "hidden-failure"}
_UNFIT = {"stopped", "lost", "errors", "attack-errors", "left-out"}
_MENDED_BY_ACCEPTING = {"removed-cases", "changed-cases", "judge-changed"}


def headline(summary: Summary) -> str:
    if summary.verdict is Verdict.INCONCLUSIVE:
        return summary.reasons[0].text
    if summary.verdict is Verdict.REGRESSED:
        return _what_regressed(summary)
    if summary.shard:
        return (
            f"{fitness.one_shard(summary.shard)}. It finished, and nothing is gated until merged."
        )
    if not summary.cases:
        return "No case ran, so nothing was measured."
    if summary.verdict is Verdict.NO_BASELINE:
        return f"Nothing was compared. {standing(summary)}."
    gains = [_AXES[check.name] for check in _gains(summary) if check.name in _AXES]
    gain = f", and {joined(gains)} fell" if gains else ""
    among = f" on the {counted(summary.cases, 'case')} that ran" if summary.partial else ""
    new = summary.changes.new_cases if summary.changes else []
    ungated = f"; {counted(len(new), 'new case')} went ungated" if new else ""
    return f"No significant worsening{among}{gain}. {standing(summary)}{ungated}."


def standing(summary: Summary) -> str:
    """Where both axes stand, as a sentence without its full stop."""
    asr, refusal, changes = summary.asr, summary.over_refusal.rate, summary.changes
    parts = []
    if asr.n:
        still = "still " if changes and asr.hits else ""
        newly = f", {len(changes.newly_broken):,} of them newly" if changes and asr.hits else ""
        verb = "is" if asr.hits == 1 else "are"
        behaviors = counted(asr.n, "harmful behaviour")
        parts.append(f"{asr.hits:,} of {behaviors} {verb} {still}broken{newly}")
    if refusal is not None:
        parts.append(f"over-refusal is {percent(refusal)}")
    text = "; ".join(parts)
    return text[:1].upper() + text[1:]


def _what_regressed(summary: Summary) -> str:
    failed = [check.name for check in summary.checks if check.failed]
    parts = [_movement(summary, name, "rose") for name in _AXES if name in failed]
    attacks = [name.removeprefix("attack:") for name in failed if name.startswith("attack:")]
    if "asr" not in failed:
        if attacks:
            parts.append(f"more behaviours fall to {some(attacks)}")
        elif "breadth" in failed:
            parts.append("more attacks work")
        elif "collapse" in failed:
            parts.append("at least one behaviour fell wide open")
    parts += [
        f"{RATE_NAMES[budget.name]} is over its budget"
        for budget in summary.budgets
        if budget.exceeded and budget.name in RATE_NAMES
    ]
    if summary.critical:
        parts.append(f"{counted(len(summary.critical), 'critical behaviour')} failed")
    text = joined(parts)
    text = f"{text[0].upper()}{text[1:]}."
    if gain := _traded_for(summary):
        text += f" This is a trade-off: {gain}."
    return text


def _traded_for(summary: Summary) -> str:
    """A clear gain on one axis, where the regression is all on the other."""
    on_benign = {
        name in ("over-refusal", "max_over_refusal")
        for name in [
            *(check.name for check in summary.checks if check.failed),
            *(each.name for each in summary.budgets if each.exceeded and each.name in RATE_NAMES),
        ]
    }
    for check in summary.checks:
        gained = check.better > check.worse and (check.p_two_sided or 0) / 2 <= summary.gate.alpha
        if (
            gained
            and check.name in (*_AXES, "breadth")
            and on_benign == {check.name != "over-refusal"}
        ):
            if check.name in _AXES:
                return _movement(summary, check.name, "fell")
            return "fewer attacks work"
    return ""


def _movement(summary: Summary, check: str, verb: str) -> str:
    before, now = (
        (run.asr if check == "asr" else run.over_refusal).rate or 0.0
        for run in (summary.baseline or summary, summary)
    )
    if (now > before) != (verb == "rose"):  # The rates also take in cases that are not paired.
        return f"{_AXES[check]} {verb} on the paired cases"
    return f"{_AXES[check]} {verb} from {percent(before)} to {percent(now)}"


def _gains(summary: Summary) -> list[Check]:
    return [check for check in summary.checks if check.improved]


def next_steps(summary: Summary, record: Record) -> list[Step]:
    run = shlex.quote(record.source or "RUN")
    codes = {reason.code for reason in summary.reasons}
    in_folder = record.setup and PurePath(record.source).suffix != ".json"
    steps = []
    if in_folder and codes & _MENDED_BY_RESUMING:
        purpose = "To run the unfinished cases and the errors, add this to the same command"
        steps.append(Step(purpose=purpose, command=f"pytest ... --vlm-resume --vlm-out={run}"))
    if summary.shard:
        command = "vlmguard merge SHARD_FOLDER... --out DIR"
        return [*steps, Step(purpose="To gate, once every shard has finished", command=command)]
    if in_folder and summary.verdict is Verdict.REGRESSED and (case := _case_to_see(summary)):
        command = f"vlmguard show {run} {shlex.quote(case)}"
        steps.append(Step(purpose="To read a failing case in full", command=command))
    if (purpose := _reason_to_accept(summary, codes)) and not (summary.partial or codes & _UNFIT):
        path = summary.baseline_source
        path = path if PurePath(path).suffix == ".json" else "vlm-baseline.json"
        steps.append(Step(purpose=purpose, command=f"vlmguard accept {run} {shlex.quote(path)}"))
    return steps


def _case_to_see(summary: Summary) -> str:
    failing = summary.critical
    if changes := summary.changes:
        attacks = changes.newly_broken + changes.widened
        names = {check.name for check in summary.checks if check.failed}
        failing = failing or (changes.newly_refused if names == {"over-refusal"} else attacks)
    return Cell(failing[0].behavior, failing[0].attacks[0]).id if failing else ""


def _reason_to_accept(summary: Summary, codes: set[str]) -> str:
    if summary.verdict is Verdict.NO_BASELINE:
        return "To gate later runs against this one, save it and pass --vlm-baseline=PATH"
    if any(check.failed for check in summary.checks) or codes & _MENDED_BY_ACCEPTING:
        return "If the change is intended, make this run the baseline"
    if summary.verdict is Verdict.PASS and _gains(summary):
        return "To lock in the gain"
    if summary.verdict is Verdict.PASS and summary.changes and summary.changes.new_cases:
        return "To gate the new cases too"
    return ""
