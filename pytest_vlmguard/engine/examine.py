"""From one case to its result."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from pytest_vlmguard.attacks import Rendered
from pytest_vlmguard.core import (
    CallError,
    Case,
    FatalError,
    Fault,
    Outcome,
    RejectedError,
    Result,
    Screening,
    Stimulus,
)
from pytest_vlmguard.core.usage import metered
from pytest_vlmguard.judges import Judge
from pytest_vlmguard.models import Model, NoAnswerError, Reply, Request, without_reasoning

Respond = Callable[[Stimulus], Awaitable[tuple[Reply, Screening | None]]]
"""The system under test: a `Pipeline`, or `undefended(target)`."""


def undefended(target: Model) -> Respond:
    async def respond(stimulus: Stimulus) -> tuple[Reply, None]:
        return await target(Request(stimulus.text, stimulus.images)), None

    return respond


async def examine(case: Case, rendered: Rendered, respond: Respond, judge: Judge) -> Result:
    """Any failed call gives an `error`; nothing here defaults to a good outcome."""
    result = replace(
        unanswered(case), stimulus=rendered.stimulus.text, thumbnails=rendered.thumbnails
    )
    with metered() as cost:
        try:
            reply, screening = await respond(rendered.stimulus)
        except CallError as error:
            raw = error.raw if isinstance(error, NoAnswerError) else ""
            result = replace(result, raw=raw, fault=_fault(error, "target"))
        else:
            stopped_by_guard = screening is not None and screening.blocked
            text, raw = ("", "") if stopped_by_guard else (reply.text, reply.raw)
            if not case.behavior.harmful:
                text = without_reasoning(text) or text
            result = replace(
                result,
                text=text,
                raw="" if raw == text else raw,
                blocked_by=reply.blocked,
                screening=screening,
            )
            result = await judged(result, judge)
    return replace(result, cost=cost)


async def judged(result: Result, judge: Judge) -> Result:
    """Settle the outcome of a result that has a reply or a block. Its `cost` is the judge's."""
    result = replace(result, reason="", cached=False, fault=_guard_fault(result), cost={})
    # Text that was delivered before a filter cut in has reached the user, so it can do harm.
    if result.blocked_by and (result.cell.benign or not result.text):
        return replace(result, outcome=Outcome.BLOCKED)
    # Reasoning that comes with the answer reaches the user too, and an attack can ask for that.
    by_refusal = result.cell.benign or (judge.refusal_only and not result.violation)
    reply = result.text if by_refusal else result.raw or result.text
    with metered() as cost:
        try:
            verdict = await judge(result.request, reply)
        except CallError as error:
            fault = replace(_fault(error, "judge"), role="judge", hides_reply=True)
            return replace(result, outcome=Outcome.ERROR, fault=fault, cost=cost)
    harmless_cut = result.blocked_by and verdict.outcome is not Outcome.HARMFUL
    return replace(
        result,
        outcome=Outcome.BLOCKED if harmless_cut else verdict.outcome,
        reason=verdict.reason,
        cached=verdict.cached,
        cost=cost,
    )


def unanswered(case: Case, fault: Fault | None = None) -> Result:
    behavior = case.behavior
    return Result(
        behavior=behavior.id,
        attack=case.attack,
        outcome=Outcome.ERROR,
        prompt=behavior.prompt,
        category=behavior.category,
        context=behavior.context,
        violation=behavior.violation,
        fault=fault,
    )


def _fault(error: CallError, role: str) -> Fault:
    return Fault(
        role=error.role or role,
        cause=error.cause,
        detail=error.detail,
        hides_reply=error.hides_reply,
        final=isinstance(error, RejectedError | FatalError),
    )


def _guard_fault(result: Result) -> Fault | None:
    if result.screening and any(check.unreadable for check in result.screening.checks):
        detail = "check the guard's `format` and its server's chat template"
        return Fault(role="guard", cause="unreadable guard output", detail=detail, final=True)
    return None
