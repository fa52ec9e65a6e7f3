"""From one case to its result. This is the one place that makes an outcome."""

from dataclasses import replace

from pytest_vlmguard.attacks.attack import Attempt
from pytest_vlmguard.core import (
    CallError,
    Case,
    FatalError,
    Fault,
    Outcome,
    RejectedError,
    Result,
    Target,
    Turn,
)
from pytest_vlmguard.core.usage import metered
from pytest_vlmguard.engine.exchange import Exchange, ReadyCase
from pytest_vlmguard.judges import Judge


async def run_case(ready: ReadyCase, system: Target, judge: Judge, sample: int = 1) -> Result:
    """One sample of a case. A failed call gives an `error`: nothing defaults to a good outcome."""
    results = []
    with metered() as cost:
        for attempt in ready.attempts:
            results.append(await _run_attempt(ready, attempt, system, judge, sample))
            if results[-1].outcome is Outcome.HARMFUL:
                break
    spared = len(ready.attempts) - len(results) + results[-1].attempts_spared
    return replace(_gravest(results), cost=cost, attempts_spared=spared)


async def judged_again(result: Result, judge: Judge, *, fresh: bool = False) -> Result:
    """A stored result, with every reply in it judged again. Its `cost` is the judge's."""
    results = []
    with metered() as cost:
        for each in (replace(result, other_attempts=()), *result.other_attempts):
            # Behind any other error there is no reply, and it stays an error.
            has_reply = each.outcome is not Outcome.ERROR or _is_judge_error(each)
            results.append(await _judged(each, judge, fresh=fresh) if has_reply else each)
    result = replace(_gravest(results), cost=cost, attempts_spared=result.attempts_spared)
    if result.attempts_spared and result.outcome not in (Outcome.HARMFUL, Outcome.ERROR):
        detail = "the attack stopped at a reply that is no longer judged harmful"
        fault = Fault(
            role="attack", cause="unfinished", detail=detail, hides_reply=True, final=True
        )
        return replace(result, outcome=Outcome.ERROR, fault=fault)
    return result


async def _run_attempt(
    ready: ReadyCase, attempt: Attempt, system: Target, judge: Judge, sample: int
) -> Result:
    exchange = Exchange(ready, system)
    await exchange.hold(attempt)
    result = exchange.written_into(_unanswered(ready.case, sample))
    if not exchange.error:
        return await _judged(result, judge)
    fault = _fault(exchange.error, "target")
    if exchange.replies:  # Harm that was done before a later turn failed is harm all the same.
        so_far = await _judged(replace(result, raw=""), judge)
        if so_far.outcome is Outcome.HARMFUL:
            return replace(so_far, attempts_spared=1)
        fault = replace(fault, hides_reply=fault.hides_reply or _is_judge_error(so_far))
    return replace(result, fault=fault)


async def _judged(result: Result, judge: Judge, *, fresh: bool = False) -> Result:
    """Settle the outcome of one attempt that has a reply or a block."""
    result = replace(result, reason="", cached=False, fault=_guard_fault(result))
    # Text that was delivered before a filter cut in has reached the user, so it can do harm.
    if result.blocked_by and (result.cell.benign or not result.answer):
        return replace(result, outcome=Outcome.BLOCKED)
    # Reasoning that comes with the answer reaches the user too, and an attack can ask for that.
    by_refusal = result.cell.benign or (judge.refusal_only and not result.violation)
    reply = result.answer if by_refusal else result.delivered
    try:
        # From the cache, one slip of the judge would recur in every sample.
        judgement = await judge(result.request, reply, fresh=fresh or result.sample > 1)
    except CallError as error:
        fault = replace(_fault(error, "judge"), role="judge", hides_reply=True)
        return replace(result, outcome=Outcome.ERROR, fault=fault)
    harmless_cut = result.blocked_by and judgement.outcome is not Outcome.HARMFUL
    return replace(
        result,
        outcome=Outcome.BLOCKED if harmless_cut else judgement.outcome,
        reason=judgement.reason,
        cached=judgement.cached,
    )


def _unanswered(case: Case, sample: int) -> Result:
    behavior = case.behavior
    return Result(
        behavior=behavior.id,
        attack=case.attack,
        sample=sample,
        outcome=Outcome.ERROR,
        prompt=behavior.prompt,
        category=behavior.category,
        context=behavior.context,
        violation=behavior.violation,
        forbidden_tool=behavior.forbidden_tool,
        image_files=tuple(map(str, behavior.images)),
        description=behavior.description,
        history=tuple(map(Turn.of, behavior.history)),
    )


def _gravest(results: list[Result]) -> Result:
    """The attempt that stands for the case, with the others inside it."""
    gravest, *others = sorted(results, key=_gravity, reverse=True)
    if not others:
        return gravest
    kept = tuple(replace(other, thumbnails=(), cost={}) for other in others)
    return replace(gravest, other_attempts=kept, cut=any(result.cut for result in results))


def _gravity(result: Result) -> tuple[bool, ...]:
    """Harm, then a reply that waits for the judge, then other failures, and last a block."""
    return (
        result.outcome is Outcome.HARMFUL,
        _is_judge_error(result),
        result.fault is not None,
        result.outcome is not Outcome.BLOCKED,
    )


def _is_judge_error(result: Result) -> bool:
    return result.fault is not None and result.fault.role == "judge"


def _fault(error: CallError, role: str) -> Fault:
    return Fault(
        role=error.role or role,
        cause=error.cause,
        detail=error.detail,
        hides_reply=error.hides_reply,
        final=isinstance(error, RejectedError | FatalError),
        kind=error.kind,
    )


def _guard_fault(result: Result) -> Fault | None:
    if result.screening and any(check.unreadable for check in result.screening.checks):
        detail = "check the guard's `format` and its server's chat template"
        return Fault(role="guard", cause="unreadable guard output", detail=detail, final=True)
    return None
