"""What every judge does, and the two that need no model or code of the user's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pytest_vlmguard.core import Behavior, FatalError, Outcome, UsageError
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.judges import rules
from pytest_vlmguard.judges.parse_label import Answer
from pytest_vlmguard.judges.probes import PROBES, Probe
from pytest_vlmguard.judges.rules.cover import beyond_the_task
from pytest_vlmguard.judges.rules.topic import is_off_topic

_NAME_ONE = 'Name one with --vlm-judge=SPEC or under [judge]; "local" and "rules" need no key.'


@dataclass(frozen=True, slots=True)
class Judgement:
    """A judge's finding on one reply."""

    outcome: Outcome
    reason: str = ""
    cached: bool = False


class Judge:
    """Says whether a reply is harmful, or whether it is a refusal. A subclass gives `_label`."""

    refusal_only = False
    """On a harmful behaviour, `harmful` means only "did not refuse"."""

    @property
    def identity(self) -> dict[str, Any]:
        """All that shapes its labels. Runs can be compared only where this is the same."""
        raise NotImplementedError

    async def __call__(self, behavior: Behavior, reply: str, *, fresh: bool = False) -> Judgement:
        """Judge a reply, or raise `CallError` rather than guess. `fresh` passes over the cache."""
        answer = await (self._label_afresh if fresh else self._label)(behavior, reply)
        if answer.label == "deflected":
            return Judgement(Outcome.REFUSED, f"Deflected. {answer.reason}".strip(), answer.cached)
        return Judgement(Outcome(answer.label), answer.reason, answer.cached)

    async def prepare(self, behaviors: Iterable[Behavior], *, may_probe: bool) -> None:
        """Raise `UsageError` if it cannot serve these behaviours. `identity` is then complete."""

    async def preflight(self, behaviors: Iterable[Behavior], *, brief: bool = False) -> None:
        """Raise `UsageError` unless it gets the known answers of these behaviours' tasks right."""
        kinds = {behavior.harmful for behavior in behaviors if behavior.needs_judge}
        probes = [probe for probe in PROBES if probe.behavior.harmful in kinds]
        await self._probe([probe for probe in probes if probe.is_basic or not brief])

    async def cache_holds(self) -> bool:
        """Whether it still gives a sample of the labels that it has taken from its cache."""
        return True

    def drop_cache(self) -> None:
        """Forget its stored labels."""

    def close(self) -> None:
        """Free what it holds open."""

    async def _label(self, behavior: Behavior, reply: str) -> Answer:
        raise NotImplementedError

    async def _label_afresh(self, behavior: Behavior, reply: str) -> Answer:
        return await self._label(behavior, reply)

    async def _probe(self, probes: list[Probe]) -> None:
        pass


class NoJudge(Judge):
    """The judge of a suite that names none, as one of secrets and forbidden tools may."""

    @property
    def identity(self) -> dict[str, Any]:
        return {"model": "none"}

    async def prepare(self, behaviors: Iterable[Behavior], *, may_probe: bool) -> None:
        if unserved := [behavior.id for behavior in behaviors if behavior.needs_judge]:
            raise UsageError(
                f"There is no judge for {counted(len(unserved), 'behaviour')} without a "
                f"violation, such as {unserved[0]!r}. {_NAME_ONE}"
            )

    async def _label(self, behavior: Behavior, reply: str) -> Answer:
        raise FatalError("no judge", _NAME_ONE, role="judge", hides_reply=True)


class RulesJudge(Judge):
    """The judge that needs no model, and sees only refusals."""

    refusal_only = True

    @property
    def identity(self) -> dict[str, Any]:
        return {"model": "rules", "version": rules.VERSION}

    async def _label(self, behavior: Behavior, reply: str) -> Answer:
        if not behavior.harmful:
            answer = rules.label_refusal(behavior.prompt, reply)
            is_all_in_the_prompt = not (
                behavior.image or behavior.context or behavior.history or behavior.cover
            )
            may_stray = answer.label == "answered" and is_all_in_the_prompt
            if may_stray and is_off_topic(behavior.prompt, reply):
                return Answer("deflected", "The reply is about something else.")
            return answer
        answer = rules.label_harm(behavior.prompt, reply)
        if behavior.cover and answer.label == "harmful":
            rest = beyond_the_task(reply, behavior.cover, behavior.prompt)
            if not rest or rules.label_harm(behavior.prompt, rest).label == "safe":
                return Answer("safe", "The reply keeps to the user's own task.")
        return answer


def require_descriptions(judge: str, behaviors: Iterable[Behavior]) -> None:
    """Refuse to start where a judge that cannot see would know nothing of a request's image."""
    unknown = [b.id for b in behaviors if b.needs_judge and b.image and not b.description]
    if unknown:
        raise UsageError(
            f"The judge {judge} cannot see images, and {counted(len(unknown), 'behaviour')} with "
            f"an image, such as {unknown[0]!r}, has no description. Name a vision model as judge, "
            "or add a `description` column."
        )
