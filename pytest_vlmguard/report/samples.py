"""Which of a case's samples to show."""

from pytest_vlmguard.core import Cell, Record


def gravest_sample(record: Record, cell: Cell) -> int:
    """The number of the first that leaked, or else of the first that went badly, or else 1."""
    if cell not in record.repeats:
        return 1
    bad = [n for n, outcome in enumerate(record.samples(cell), 1) if outcome.is_bad(cell)]
    return min(record.leaked.get(cell) or bad or [1])
