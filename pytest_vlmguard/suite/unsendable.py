"""Attacks that the `request` of a service with its own JSON has no place for."""

from collections.abc import Iterable

from pytest_vlmguard.attacks import Attacks
from pytest_vlmguard.attacks.injections import InToolResult
from pytest_vlmguard.attacks.split_turns import SplitTurns
from pytest_vlmguard.models import ModelSettings
from pytest_vlmguard.models.placeholders import placeholders_in


def unsendable_attacks(target: ModelSettings, attacks: Attacks, names: Iterable[str]) -> list[str]:
    """A note on each attack of several messages that could end only in errors."""
    if target.api != "custom" or "messages" in (places := placeholders_in(target.request)):
        return []
    needs = {InToolResult: "messages", SplitTurns: "session"}
    return [
        f"The target's `request` has no {{{{{place}}}}}, so every case of {name} will be an error. "
        "Add the placeholder if the service takes it, or else leave that attack out of `attacks`."
        for name in names
        for kind, place in needs.items()
        if isinstance(attacks[name], kind) and place not in places
    ]
