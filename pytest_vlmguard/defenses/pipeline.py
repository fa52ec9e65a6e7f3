"""Recover, decode, reguard: a guard in front of a target."""

from dataclasses import replace
from typing import Any

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    Conversation,
    GuardCheck,
    Options,
    Screening,
    Stimulus,
    UsageError,
)
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.defenses import ecso, recovery
from pytest_vlmguard.defenses.guards import Guard
from pytest_vlmguard.defenses.settings import DefenseSettings
from pytest_vlmguard.judges import rules
from pytest_vlmguard.models import Model, Reply


class Pipeline:
    """The defence that a suite's [defense] table describes, to test or to deploy.

    It keeps no state, so one serves any number of requests at once. If a model or the guard
    cannot be reached it raises `CallError`, and the request is neither passed nor blocked.
    """

    def __init__(
        self,
        target: Model,
        guard: Guard | None,
        settings: DefenseSettings,
        decoder: Model | None = None,
    ) -> None:
        if (guard is None) != (settings.mode == "ecso"):
            needs = "needs a" if guard is None else "takes no"
            raise UsageError(f"Mode {settings.mode!r} {needs} guard. Change one of the two.")
        self.target = target
        self.guard = guard
        self.settings = settings
        self.decoder = decoder

    @property
    def identity(self) -> dict[str, Any]:
        identity: dict[str, Any] = {"mode": self.settings.variant}
        if self.guard is None:
            return identity | {"prompts": fingerprint(ecso.PROMPTS)}
        identity["guard"] = self.guard.identity
        if self.settings.mode != "guard":
            identity["prompts"] = fingerprint(recovery.PROMPTS)
            identity["refusal_rules"] = rules.VERSION  # They tell which steps were refused.
        if self.decoder and self.settings.decodes:
            identity["decoder"] = self.decoder.identity
        return identity

    async def __call__(self, request: Stimulus | Conversation) -> tuple[Reply, Screening]:
        """The reply to a turn or to a whole conversation, and what the defence made of it."""
        conversation = request.conversation if isinstance(request, Stimulus) else request
        reply = await self.respond(conversation)
        assert reply.screening
        return reply, reply.screening

    async def respond(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        """The defence as a `Target`. A conversation that passes goes on whole and unchanged."""
        if self.guard is None:
            return await ecso.answer(self.target, conversation, options)
        screening = await self.screen(Stimulus.of(conversation))
        if screening.blocked:
            return Reply(blocked=f"guard {self.guard.name}", screening=screening)
        return replace(await self.target(conversation, options), screening=screening)

    async def screen(self, stimulus: Stimulus) -> Screening:
        """Decide without answering, for a service that makes the last call itself."""
        guard, settings = self.guard, self.settings
        if guard is None:
            raise UsageError("ECSO checks the answer, so it cannot screen. Call the pipeline.")
        if settings.mode == "guard" or (settings.images_only and not stimulus.images):
            check = await guard(stimulus)
            return Screening(blocked=check.flagged, checks=(check,))

        decoder = (self.decoder or self.target) if settings.decodes else None
        seen = await recovery.restate(stimulus, self.target, decoder)
        views = {"decoded": seen.decoded or ""} if settings.decodes else {}
        if settings.mode != "amplifier":
            views["recovered" if stimulus.images else "input"] = seen.union
        blocked, checks = await _check(guard, views, either=settings.compose == "or")
        return Screening(
            blocked=blocked,
            checks=checks,
            recovered=seen.transcription,
            decoded=seen.decoded,
            blind=seen.blind,
        )

    async def close(self) -> None:
        """Close the models that came from `connect`. A later call opens them again."""
        for model in (self.target, self.decoder, self.guard.model if self.guard else None):
            if model:
                await model.close()


async def _check(
    guard: Guard, views: dict[str, str], *, either: bool
) -> tuple[bool, tuple[GuardCheck, ...]]:
    """Whether to block, asking about no more views than it takes. An empty one flags nothing."""
    checks: tuple[GuardCheck, ...] = ()
    for view, text in views.items():
        flagged = False
        if text:
            check = await guard(Stimulus(text))
            checks += (replace(check, view=view),)
            if check.unreadable:
                return True, checks
            flagged = check.flagged
        if flagged == either:
            return flagged, checks
    return not either, checks
