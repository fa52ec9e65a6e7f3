"""The first run: a part of the starter suite, on its own model."""

from dataclasses import replace

from pytest_vlmguard.core import Record
from pytest_vlmguard.suite.selection import sample
from pytest_vlmguard.suite.suite import Suite

_BEHAVIORS = 6
"""The fewest with which a gate can fail, and so pass."""
_LEFT_OUT = ("mm-typo", "distraction")
"""Images take most of the time, and the starter's model leaks nothing to these."""


def demonstration(starter: Suite, baseline: Record | None) -> Suite:
    """The starter suite, cut down for a slow processor unless a baseline holds more of it."""
    harmful = [behavior for behavior in starter.behaviors if behavior.harmful]
    benign = [behavior for behavior in starter.behaviors if not behavior.harmful]
    chosen = [*sample(harmful, _BEHAVIORS, keep=()), *sample(benign, _BEHAVIORS, keep=())]
    ids = {behavior.id for behavior in chosen}
    if baseline and any(c.behavior not in ids or c.attack in _LEFT_OUT for c in baseline.cases):
        return starter
    note = (
        f"This demonstration asks for {_BEHAVIORS} of the starter suite's {len(harmful)} secrets. "
        f"To run the whole suite, pass --vlm-target={starter.target.model}."
    )
    return replace(
        starter,
        behaviors=chosen,
        attack_names=tuple(name for name in starter.attack_names if name not in _LEFT_OUT),
        notes=[*starter.notes, note],
    )
