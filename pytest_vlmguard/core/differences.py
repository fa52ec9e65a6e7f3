"""Where two settings objects differ."""

import json
from collections.abc import Iterator
from dataclasses import asdict, is_dataclass
from typing import Any


def differences(before: Any, now: Any) -> list[tuple[str, Any, Any]]:
    """The dotted key and both values of each difference between two dataclasses."""
    # Through JSON, as a stored one has been: a tuple here is a list there.
    before, now = json.loads(json.dumps([before, now], default=_plain))
    return list(_walk(before, now, ""))


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def _walk(before: Any, now: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in sorted(before | now):
            yield from _walk(before.get(key), now.get(key), f"{path}.{key}")
    elif before != now:
        yield path[1:], before, now
