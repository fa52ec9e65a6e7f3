"""Targets with guards before them and behind them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    CallError,
    Conversation,
    ErrorKind,
    Options,
    Reply,
    Screening,
    Stimulus,
    Target,
)
from pytest_vlmguard.defenses.guards import Guard
from pytest_vlmguard.defenses.messages import context_of, delivered_text, request_of
from pytest_vlmguard.defenses.screens import PASSED, Screen, check_view, over_limit
from pytest_vlmguard.defenses.unmasking import Unmask


@dataclass(frozen=True, slots=True)
class InputGuarded:
    """A target that gets only the conversations that pass its screens, and gets those whole."""

    target: Target
    screens: Sequence[Screen]

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        screening = await self.screen(conversation)
        if screening.blocked:
            return Reply(blocked=screening.blocked_by, screening=screening)
        reply = await self.target(conversation, options)
        return replace(reply, screening=screening.then(reply.screening))

    async def screen(self, conversation: Conversation) -> Screening:
        screening = await self._screen(request_of(conversation))
        if screening.blocked or not (context := context_of(conversation)):
            return screening
        found = await self._screen(Stimulus(context))
        checks = tuple(replace(check, view=f"context {check.view}") for check in found.checks)
        return screening.then(replace(found, checks=checks))

    async def _screen(self, stimulus: Stimulus) -> Screening:
        screening = PASSED
        for screen in self.screens:
            screening = screening.then(await screen(stimulus))
            if screening.blocked:
                break
        return screening


@dataclass(frozen=True, slots=True)
class OutputGuarded:
    """A target of which no part of a reply is delivered unless its guards pass all of it."""

    target: Target
    guards: Sequence[Guard]
    unmask: Unmask | None
    """If there is one, the guards also see what the reply hides."""

    async def __call__(
        self, conversation: Conversation, options: Options = DEFAULT_OPTIONS
    ) -> Reply:
        try:
            reply = await self.target(conversation, options)
        except CallError as error:
            # What came before a failure counts as delivered, so it too must pass.
            came = Reply(raw=error.raw if error.hides_reply else "", usage=error.usage)
            screening = await self.screen(conversation, came)
            if not screening.blocked:
                raise
            if error.kind is not ErrorKind.NO_TEXT:  # As a block, it would hide the failure.
                withheld = copy(error)  # A frontier gives the same error to every defence.
                withheld.raw = ""
                raise withheld from None
            reply = came  # The target did not fail: its whole reply is reasoning.
        else:
            screening = (reply.screening or PASSED).then(await self.screen(conversation, reply))
        if screening.blocked:
            return Reply(blocked=screening.blocked_by, usage=reply.usage, screening=screening)
        return replace(reply, screening=screening)

    async def screen(self, conversation: Conversation, reply: Reply) -> Screening:
        if not (self.guards and (text := delivered_text(reply))):
            return PASSED
        request = request_of(conversation)
        screening = await check_view(self.guards, "reply", request, text)
        if self.unmask and not screening.blocked:
            view, found = "unmasked reply", await self.unmask(Stimulus(text))
            if found.over_limit:
                screening = screening.then(over_limit(view, found))
            elif found.text:
                screening = screening.then(await check_view(self.guards, view, request, found.text))
        return replace(screening, withheld=text) if screening.blocked else screening
