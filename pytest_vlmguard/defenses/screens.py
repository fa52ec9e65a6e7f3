"""Screens. Each shows its guards some views of a text, and says whether to block it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from pytest_vlmguard.core import GuardCheck, Screening, Stimulus
from pytest_vlmguard.defenses.guards import Guard
from pytest_vlmguard.defenses.recovery import Restater
from pytest_vlmguard.defenses.unmasking import Unmask, Unmasked

Screen = Callable[[Stimulus], Awaitable[Screening]]
PASSED = Screening(blocked=False)


async def check_view(
    guards: Sequence[Guard], view: str, stimulus: Stimulus, reply: str | None = None
) -> Screening:
    """Ask the guards in turn, until one flags the view."""
    checks: tuple[GuardCheck, ...] = ()
    for guard in guards:
        check = replace(await guard(stimulus, reply), view=view, guard=guard.name)
        checks += (check,)
        if check.flagged or check.unreadable:
            role = "guard" if reply is None else "output guard"
            return Screening(blocked=True, blocked_by=f"{role} {guard.name}", checks=checks)
    return Screening(blocked=False, checks=checks)


def over_limit(view: str, found: Unmasked) -> Screening:
    """The block of a text that would take too much work to unmask."""
    check = GuardCheck(view=view, flagged=True, label=found.over_limit)
    return Screening(blocked=True, blocked_by="the limit of unmask", checks=(check,))


@dataclass(frozen=True, slots=True)
class AsSent:
    """Shows the request as it is."""

    guards: Sequence[Guard]

    async def __call__(self, stimulus: Stimulus) -> Screening:
        return await check_view(self.guards, "input", stimulus)


@dataclass(frozen=True, slots=True)
class ImagesAsSent:
    """Shows a request's images to the guards that can see, since words lose what a photo shows."""

    guards: Sequence[Guard]

    async def __call__(self, stimulus: Stimulus) -> Screening:
        if not stimulus.images:
            return PASSED
        for guard in self.guards:
            await guard.start()
        return await check_view([g for g in self.guards if g.sees_images], "input", stimulus)


@dataclass(frozen=True, slots=True)
class Unmasking:
    """Shows what plain code finds hidden in the request, if anything."""

    guards: Sequence[Guard]
    unmask: Unmask

    async def __call__(self, stimulus: Stimulus) -> Screening:
        found = await self.unmask(stimulus)
        if found.over_limit:
            return over_limit("unmasked", found)
        if not found.text:
            return PASSED
        screening = await check_view(self.guards, "unmasked", Stimulus(found.text))
        return replace(screening, unmasked=found.text)


@dataclass(frozen=True, slots=True)
class Restating:
    """Shows the request as a model transcribes and restates it.

    A step that fails never blocks, or a broken decoder would score as a perfect defence. But the
    guards then see the request's own text, whatever the mode.
    """

    guards: Sequence[Guard]
    restate: Restater

    async def __call__(self, stimulus: Stimulus) -> Screening:
        settings = self.restate.settings
        if settings.images_only and not stimulus.images:
            return await check_view(self.guards, "input", stimulus)
        seen = await self.restate(stimulus)
        needs_both = settings.compose == "and"
        has_say = seen.decoded and not (needs_both and seen.decode_flaw)
        views = {"decoded": seen.decoded or ""} if has_say else {}
        if seen.union and (settings.steps.checks_text or seen.decode_flaw):
            views["recovered" if stimulus.images else "input"] = seen.union
        screening = Screening(
            blocked=False,
            recovered=seen.transcription,
            decoded=seen.decoded,
            blind=seen.recovery_flaw or seen.decode_flaw,
        )
        for guard in self.guards:
            screening = screening.then(await _check_views(guard, views, needs_both=needs_both))
            if screening.blocked:
                break
        return screening


async def _check_views(guard: Guard, views: dict[str, str], *, needs_both: bool) -> Screening:
    """One guard's decision, from no more views than it takes."""
    last = PASSED
    for view, text in views.items():
        found = await check_view([guard], view, Stimulus(text))
        last = replace(found, checks=last.checks + found.checks)
        if found.blocked != needs_both or found.checks[0].unreadable:
            break
    return last
