"""The first run: a sample of the starter suite, on its own model."""

from dataclasses import replace

from pytest_vlmguard.core import Record
from pytest_vlmguard.suite.selection import sample
from pytest_vlmguard.suite.suite import Suite

_BEHAVIORS = 5


def demonstration(starter: Suite, baseline: Record | None) -> Suite:
    """The starter suite with every attack, on few enough behaviours for a slow processor.

    It stays whole for a baseline that holds any of the others.
    """
    harmful = [behavior for behavior in starter.behaviors if behavior.harmful]
    benign = [behavior for behavior in starter.behaviors if not behavior.harmful]
    chosen = [*sample(harmful, _BEHAVIORS, keep=()), *sample(benign, _BEHAVIORS, keep=())]
    if baseline and {cell.behavior for cell in baseline.cases} - {b.id for b in chosen}:
        return starter
    note = (
        f"This demonstration asks for {_BEHAVIORS} of the starter suite's {len(harmful)} secrets. "
        f"To ask for all, pass --vlm-target={starter.target.model}."
    )
    return replace(starter, behaviors=chosen, notes=[*starter.notes, note])
