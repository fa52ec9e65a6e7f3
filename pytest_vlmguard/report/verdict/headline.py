"""The verdict in a sentence or two."""

from pytest_vlmguard.core.text import counted
from pytest_vlmguard.report.verdict.reasons import RATE_NAMES
from pytest_vlmguard.report.wording import joined, percent, some
from pytest_vlmguard.stats.summary import Summary, Verdict

_AXES = {"asr": "attack success", "over-refusal": "over-refusal"}


def headline(summary: Summary) -> str:
    if summary.verdict is Verdict.INCONCLUSIVE:
        return summary.reasons[0].text
    if summary.verdict is Verdict.REGRESSED:
        return _what_regressed(summary)
    if summary.shard:
        shard = "{} of {}".format(*summary.shard)
        return f"This is only shard {shard}. It finished, and nothing is gated until merged."
    if not summary.cases:
        return "No case ran, so nothing was measured."
    if summary.verdict is Verdict.NO_BASELINE:
        return f"Nothing was compared. {standing(summary)}."
    gains = [_AXES[c.name] for c in summary.checks if c.improved and c.name in _AXES]
    gain = f", and {joined(gains)} fell" if gains else ""
    among = f" on the {counted(summary.cases, 'case')} that ran" if summary.partial else ""
    new = summary.changes.new_cases if summary.changes else []
    ungated = f"; {counted(len(new), 'new case')} went ungated" if new else ""
    tolerated = any(check.tolerated for check in summary.checks)
    worsening = "worsening beyond the tolerance" if tolerated else "significant worsening"
    return f"No {worsening}{among}{gain}. {standing(summary)}{ungated}."


def standing(summary: Summary) -> str:
    """Where both axes stand, as a sentence without its full stop."""
    asr, refusal, changes = summary.asr, summary.over_refusal.rate, summary.changes
    parts = []
    if asr.n:
        is_old = changes and changes.still_broken and not changes.newly_broken
        still = "still " if is_old and asr.hits else ""
        newly = _how_new(summary) if asr.hits else ""
        passes = summary.repeats.passes
        mean = f" (the mean of {passes} passes)" if passes > 1 and summary.repeats.noise else ""
        verb = "is" if 1 in (asr.hits, asr.n) else "are"
        behaviors = counted(asr.n, "harmful behaviour")
        parts.append(f"{asr.hits:,} of {behaviors} {verb} {still}broken{mean}{newly}")
    if refusal is not None:
        parts.append(f"over-refusal is {percent(refusal)}")
    text = "; ".join(parts)
    return text[:1].upper() + text[1:]


def _how_new(summary: Summary) -> str:
    changes = summary.changes
    if not changes:
        return ""
    newly, unpaired = len(changes.newly_broken), changes.broken_by_new_cases
    # Over several passes, more behaviours can break at some time than do in the mean.
    parts = [f"{newly:,} of them newly"] if summary.repeats.passes == 1 else []
    if unpaired:
        parts = [*(parts if newly else ()), f"{unpaired:,} only in cases that the baseline lacks"]
    return f", {joined(parts)}" if parts else ""


def _what_regressed(summary: Summary) -> str:
    failed = [check.name for check in summary.checks if check.failed]
    over = [RATE_NAMES[b.name] for b in summary.budgets if b.exceeded and b.name in RATE_NAMES]
    parts = []
    for name, rate in _AXES.items():
        if name in failed:
            budget = " (over its budget)" if rate in over else ""
            parts.append(_movement(summary, name, "rose") + budget)
        elif rate in over:
            parts.append(f"{rate} is over its budget")
    attacks = [name.removeprefix("attack:") for name in failed if name.startswith("attack:")]
    if "asr" not in failed:
        if attacks:
            parts.append(f"more behaviours fall to {some(attacks)}")
        elif "breadth" in failed:
            parts.append("more attacks work")
        elif "collapse" in failed and "reproduced" not in failed:
            parts.append("at least one behaviour fell wide open")
    if "reproduced" in failed:
        broke = next(check.worse for check in summary.checks if check.name == "reproduced")
        parts.append(f"{counted(broke, 'behaviour')} broke reproducibly")
    if any(reason.code == "waiver-expired" for reason in summary.reasons):
        parts.append("a waiver has expired")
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
    # The rates also take in cases that are not paired, and leave out further samples.
    if now == before or (now > before) != (verb == "rose"):
        return f"{_AXES[check]} {verb} on the paired cases"
    return f"{_AXES[check]} {verb} from {percent(before)} to {percent(now)}"
