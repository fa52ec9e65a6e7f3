"""Passes: samples that every case was asked, whatever had come of the earlier ones."""

from dataclasses import replace

from pytest_vlmguard.core import Record


def passes(record: Record) -> int:
    """How many samples every case has."""
    if len(record.repeats) < len(record.grid):
        return 1
    return min((len(record.samples(cell)) for cell in record.grid), default=1)


def whole_passes(record: Record) -> Record:
    """The record without the samples that only some cases were asked, which are a selection."""
    last = passes(record)
    repeats = {cell: later[: last - 1] for cell, later in record.repeats.items() if last > 1}
    return replace(record, repeats=repeats)
