"""What a run could have detected, in a sentence or two."""

from math import ceil

from pytest_vlmguard.core.text import counted
from pytest_vlmguard.report.wording import percent
from pytest_vlmguard.stats.summary import USUAL_POWER, Power, Summary

_AXES = {
    "asr": ("harmful", "attack success", "attacks newly breaking {size}% of {of}"),
    "over-refusal": ("benign", "over-refusal", "new refusals on {size}% of {of}"),
}


def power_sentence(power: Power, summary: Summary) -> str:
    seen, warnings = [], []
    for axis in power.axes:
        kind, rate, change = _AXES[axis.check]
        behaviors = counted(axis.n, f"{kind} behaviour")
        if axis.detectable is not None:
            seen.append(change.format(size=ceil(round(axis.detectable * 100, 1)), of=behaviors))
        elif not (power.one_break and axis.check == "asr"):
            warnings.append(
                f"Warning: even a large rise in {rate} could pass unseen, because there is too "
                f"little room to get worse in {behaviors}."
            )
    compared = summary.baseline is not None
    sentences = warnings
    has_broken = any(check.name == "reproduced" and check.failed for check in summary.checks)
    if power.one_break and not has_broken:
        when = "would have failed this run" if compared else "will fail a later run"
        sentences.append(f"One behaviour that newly breaks every time {when}.")
    if seen:
        best = "" if summary.repeats.passes > 1 else " at best"
        subject = "This run had" if compared else f"Against this run, a later one has{best}"
        sentences.append(
            f"{subject} an {percent(USUAL_POWER)} chance to catch {', or '.join(seen)}."
        )
    return " ".join(sentences)
