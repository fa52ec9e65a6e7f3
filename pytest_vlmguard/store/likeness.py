"""Whether two records are parts of one run, as a resumed run's halves and a job's shards are."""

from typing import Any

import msgspec

from pytest_vlmguard.core import Record
from pytest_vlmguard.core.text import counted


def mismatches(earlier: Record, later: Record) -> list[str]:
    """A phrase for each difference in the setup or the cases."""
    found = changed_keys(earlier.setup, later.setup)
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
    # Through JSON, as one side has been: a tuple there is a list here.
    before, now = msgspec.json.decode(msgspec.json.encode([earlier, later]))
    return _changed(before, now, "")


def _changed(before: Any, now: Any, path: str) -> list[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        return [
            phrase
            for key in before | now
            for phrase in _changed(before.get(key), now.get(key), f"{path}.{key}")
        ]
    return [] if before == now else [f"{path[1:] or 'the setup'} was {before!r} and is {now!r}"]
