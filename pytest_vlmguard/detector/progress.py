"""Progress on standard error: a bar in a terminal, and an occasional line in a log."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def tracked(items: Sequence[Item], job: str, unit: str) -> Iterable[Item]:
    pause = 0.2 if sys.stderr.isatty() else 20
    yield from tqdm(items, job, unit=unit, mininterval=pause, maxinterval=pause, ncols=90)
