"""One thing that a change does to the gate."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from pytest_vlmguard.report.wording import some

LISTED = 12


class Effect(StrEnum):
    """Which way an edit moves the gate."""

    ACCEPTS = "accepts"
    CHANGES = "changes"
    """The measurement is no longer the same, in a direction that only a person can tell."""
    TIGHTENS = "tightens"
    DRIFT = "drift"
    """How far the baseline has come from its best version, by this change and those before it."""


@dataclass(frozen=True, slots=True)
class Edit:
    """One thing that a change does.

    `text` holds ids and names, but no prompt and no value that could be a key.
    """

    effect: Effect
    text: str


def listed(names: Iterable[str]) -> str:
    return some([f"`{name}`" for name in names], LISTED)
