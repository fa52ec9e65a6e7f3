"""Whether two records are parts of one run, as a resumed run's halves and a job's shards are."""

from typing import Any

from pytest_vlmguard.core import Record
from pytest_vlmguard.core.differences import differences
from pytest_vlmguard.core.record import setup_differences
from pytest_vlmguard.core.text import counted


def mismatches(earlier: Record, later: Record) -> list[str]:
    """A phrase for each difference in the setup or the cases."""
    found = _phrases(setup_differences(earlier.setup, later.setup))
    shared = earlier.cases.keys() & later.cases.keys()
    for what, cells in {
        "added": later.cases.keys() - shared,
        "removed": earlier.cases.keys() - shared,
        "changed": {cell for cell in shared if earlier.cases[cell] != later.cases[cell]},
    }.items():
        if cells:
            found.append(f"{counted(len(cells), 'case')} {what}, such as {min(cells).id}")
    return found


def changed_keys(earlier: object, later: object) -> list[str]:
    return _phrases(differences(earlier, later))


def _phrases(found: list[tuple[str, Any, Any]]) -> list[str]:
    return [f"{key or 'the setup'} was {before!r} and is {now!r}" for key, before, now in found]
