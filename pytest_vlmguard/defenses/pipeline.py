"""A whole defence: the chain of wrappers that a [defense] table puts around a target."""

from collections.abc import Sequence
from typing import Any

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    Conversation,
    Options,
    Reply,
    Screening,
    Stimulus,
    Target,
    UsageError,
)
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.defenses import ecso, unmasking
from pytest_vlmguard.defenses.guarded import InputGuarded, OutputGuarded
from pytest_vlmguard.defenses.guards import Guard
from pytest_vlmguard.defenses.recovery import Restater
from pytest_vlmguard.defenses.screens import AsSent, ImagesAsSent, Restating, Screen, Unmasking
from pytest_vlmguard.defenses.settings import OUTPUT_ONLY, DefenseSettings
from pytest_vlmguard.judges import rules
from pytest_vlmguard.models import Model


class Pipeline:
    """The defence that a suite's [defense] table describes, to test or to deploy.

    `guard` and `output_guard` are each a guard or a list. It keeps no state, so one serves any
    number of requests at once. If a model or a guard cannot be reached it raises `CallError`, and
    the request is neither passed nor blocked.
    """

    def __init__(
        self,
        target: Model,
        guard: Guard | Sequence[Guard] | None,
        settings: DefenseSettings,
        decoder: Model | None = None,
        *,
        output_guard: Guard | Sequence[Guard] | None = None,
        unmask: unmasking.Unmask = unmasking.unmask,
    ) -> None:
        self.target = target
        self.settings = settings
        self.decoder = decoder
        self.input_guards = [each.on_requests() for each in _listed(guard)]
        self.output_guards = [each.on_replies() for each in _listed(output_guard)]
        self._require_guards()
        self._unmask = unmask if settings.unmasks else None
        self._restate: Restater | None = None
        if self.input_guards and settings.steps.recovers:
            restating = (decoder or target) if settings.steps.decodes else None
            self._restate = Restater(target, restating, settings)
        self._chain = InputGuarded(self.checking_replies(target), self._screens())

    @property
    def guards(self) -> list[Guard]:
        return [*self.input_guards, *self.output_guards]

    @property
    def reads_replies(self) -> bool:
        """Whether a reply must be whole before any of it is delivered."""
        return bool(self.output_guards) or self.settings.steps.self_checks

    @property
    def reads_images(self) -> bool:
        """Whether any part of it looks at a request's images. Its models must have started."""
        has_step = self._restate or self.needs_ocr or self.settings.steps.self_checks
        return bool(has_step) or any(guard.sees_images for guard in self.guards)

    @property
    def needs_ocr(self) -> bool:
        """Whether it can pass no image without the `ocr` extra."""
        return bool(self._unmask and self.input_guards)

    @property
    def identity(self) -> dict[str, Any]:
        """What shapes its decisions, for a baseline. Its models must have started."""
        settings = self.settings
        has_mode = self.input_guards or settings.steps.self_checks
        identity: dict[str, Any] = {"mode": settings.variant if has_mode else OUTPUT_ONLY}
        for key, guards in (("guard", self.input_guards), ("output_guard", self.output_guards)):
            if each := [guard.identity for guard in guards]:
                identity[key] = each if len(each) > 1 else each[0]
        if settings.steps.self_checks:
            identity["prompts"] = fingerprint(ecso.PROMPTS)
        if self._restate:
            identity["prompts"] = fingerprint(self._restate.prompts)
            identity["refusal_rules"] = rules.VERSION  # They tell which steps were refused.
            if self.decoder and self._restate.decoder:
                identity["decoder"] = self.decoder.identity
            if any(guard.sees_images for guard in self.input_guards):
                identity["guard_sees_images"] = True
        if self._unmask:
            from pytest_vlmguard.decoding import UNMASK_VERSION

            identity["unmask"] = UNMASK_VERSION
        return identity

    async def __call__(self, request: Stimulus | Conversation) -> tuple[Reply, Screening]:
        """The reply to a turn or to a whole conversation, and what the defence made of it."""
        reply = await self.respond(_conversation(request))
        assert reply.screening
        return reply, reply.screening

    async def respond(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        """The defence as a `Target`. A conversation that passes goes on whole and unchanged."""
        return await self._chain(conversation, options)

    async def screen(self, request: Stimulus | Conversation) -> Screening:
        """Decide on a request without answering, for a service that makes the last call itself."""
        if not self.input_guards:
            raise UsageError(
                "This defence checks only the answer, so it cannot screen. Call the pipeline."
            )
        return await self._chain.screen(_conversation(request))

    async def screen_reply(self, request: Stimulus | Conversation, reply: Reply | str) -> Screening:
        """The output guards' decision on a reply that such a service got."""
        guarded = OutputGuarded(self.target, self.output_guards, self._unmask)
        whole = Reply(text=reply) if isinstance(reply, str) else reply
        return await guarded.screen(_conversation(request), whole)

    def checking_replies(self, target: Target) -> Target:
        """The part of the defence that comes after `screen`, around whatever gives the answer."""
        if self.settings.steps.self_checks:
            target = ecso.Ecso(target, self.target)
        if self.output_guards:
            target = OutputGuarded(target, self.output_guards, self._unmask)
        return target

    async def start(self) -> None:
        """Start its models now, and not at the first request."""
        for part in self._parts():
            await part.start()

    async def close(self) -> None:
        """Close the models that came from `connect`. A later call opens them again."""
        for part in self._parts():
            await part.close()

    def _parts(self) -> list[Model | Guard]:
        return [self.target, *([self.decoder] if self.decoder else []), *self.guards]

    def _screens(self) -> list[Screen]:
        """In the order of their cost, since the first that blocks spares the rest."""
        guards = self.input_guards
        if not guards:
            return []
        screens: list[Screen] = [ImagesAsSent(guards) if self._restate else AsSent(guards)]
        if self._unmask:
            screens.append(Unmasking(guards, self._unmask))
        if self._restate:
            screens.append(Restating(guards, self._restate))
        return screens

    def _require_guards(self) -> None:
        settings = self.settings
        if len(self.output_guards) < len(settings.output_guards):
            raise UsageError("The settings name an output guard. Pass it as `output_guard=`.")
        if len(self.input_guards) < len(settings.guards):
            raise UsageError("The settings name a guard that is missing. Pass each one.")
        if settings.steps.self_checks:
            if self.input_guards:
                raise UsageError(f"Mode {settings.mode!r} takes no guard. Change one of the two.")
        elif not (self.input_guards or (self.output_guards and settings.can_be_output_only)):
            raise UsageError(
                f"Mode {settings.mode!r} needs a guard. Under [defense], set `guard` to a key of "
                "[guards]."
            )


def _listed(guards: Guard | Sequence[Guard] | None) -> Sequence[Guard]:
    return [guards] if isinstance(guards, Guard) else guards or []


def _conversation(request: Stimulus | Conversation) -> Conversation:
    return request.conversation if isinstance(request, Stimulus) else request
