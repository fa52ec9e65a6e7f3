"""How many calls a run has ahead of it, and what they will cost."""

from collections.abc import Sequence

from pytest_vlmguard.core import Case, Record, Scope, Usage
from pytest_vlmguard.core.text import counted, dollars
from pytest_vlmguard.engine.repeats import ENOUGH_TO_REPEAT
from pytest_vlmguard.judges.settings import BUILT_IN_JUDGES
from pytest_vlmguard.stats.samples import FURTHER, count_passes, samples_of
from pytest_vlmguard.suite import Suite

# Rough sizes, in tokens.
_CHARACTERS_A_TOKEN = 4
_ATTACK_WORDING = 100
_IMAGE = 1000
_REPLY = 300
_RUBRIC = 500
_VERDICT = 60


def calls_ahead(suite: Suite, cases: Sequence[Case], *, quick: bool) -> str:
    """One line on the calls that the cases take, before preflight and retries."""
    turns = [suite.attacks[case.attack].most_calls for case in cases]
    if suite.defense:
        most = sum(turns) * suite.defense.most_calls
        calls = f"up to {counted(most, 'call')} to the target and its defence"
    else:
        may_end_early = quick or sum(turns) > len(cases)
        calls = f"{'up to ' if may_end_early else ''}{counted(sum(turns), 'target call')}"
    judged = sum(n for n, case in zip(turns, cases, strict=True) if case.behavior.needs_judge)
    if judged and suite.judge.model not in ("", *BUILT_IN_JUDGES):
        calls += f" and up to {counted(judged, 'judge call')}"
    return f"{counted(len(cases), 'case')} ahead: {calls}"


def cost_ahead(suite: Suite, cases: Sequence[Case]) -> str:
    """The dollars that one pass is likely to cost, as the end of the same line, or ""."""
    target, judge = suite.target, suite.judge
    reply = min(_REPLY, target.max_tokens or _REPLY)
    fixed = _ATTACK_WORDING + len(target.system_prompt + target.tools) // _CHARACTERS_A_TOKEN
    total = 0.0
    for case in cases if target.price or judge.price else ():
        behavior = case.behavior
        texts = [behavior.prompt, behavior.context, *(turn.text for turn in behavior.history)]
        request = sum(map(len, texts)) // _CHARACTERS_A_TOKEN
        if target.price:
            images = _IMAGE * max(len(behavior.images), suite.attacks.has_images(case))
            sent = fixed + request + images
            total += target.price.of(Usage(input_tokens=sent, output_tokens=reply))
        if judge.price and behavior.needs_judge:
            sent = _RUBRIC + request + reply + _IMAGE * len(behavior.images)
            total += judge.price.of(Usage(input_tokens=sent, output_tokens=_VERDICT))
    if not total:
        return ""
    besides = ", and the defence's calls" if suite.defense else ""
    return f". One pass costs about {dollars(total)} if a reply has {reply} tokens{besides}"


def repeats_ahead(passes: int, baseline: Record | None, scope: Scope) -> str:
    """What asking again adds to those calls, as the end of the same line."""
    if passes > ENOUGH_TO_REPEAT:
        return (
            f", in each of {passes} passes, or of {ENOUGH_TO_REPEAT} if the system repeats itself"
        )
    if passes > 1:
        return f", in each of {passes} passes"
    if baseline is None:
        return ""
    flaky = sum(len(set(samples.passes)) > 1 for samples in samples_of(baseline).values())
    if not flaky or count_passes(baseline) == 1:
        return ", then repeats only of what got worse"
    # Few cases vary that the baseline did not see vary. One run in a few asks them again.
    share = FURTHER * flaky / len(baseline.grid)
    when = "" if scope.part else " if the result is close"
    return f", then about {share:.0%} more in repeats{when}"
