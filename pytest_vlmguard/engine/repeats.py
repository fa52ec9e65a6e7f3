"""Which cases to ask again."""

from pytest_vlmguard.core import Cell, Record

ENOUGH_TO_REPEAT = 2
"""Passes after which a system whose replies and verdicts never differed is asked no more."""


def wanted_samples(record: Record, baseline: Record | None, *, saving: bool) -> dict[Cell, int]:
    """How many samples each case should have by now. A case that is left out needs only one.

    Call it after the first pass, ask what is missing, and call it again until nothing is. It
    reads only the record, so a resumed run asks what the interrupted one would have.
    """
    if not saving or record.flaws:
        return {}
    wanted = record.gate.samples if record.varies else min(record.gate.samples, ENOUGH_TO_REPEAT)
    return dict.fromkeys(record.grid, wanted)
