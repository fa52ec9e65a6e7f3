"""The guards in a defence's stored identity, where each key holds one guard or a list."""

from collections.abc import Mapping
from typing import Any

Identity = Mapping[str, Any]
_KEYS = ("guard", "output_guard")


def guard_names(defense: Identity, key: str) -> list[str]:
    """Those under `guard` or `output_guard`."""
    return [guard.get("name", "") for guard in _guards(defense, key)]


def tuned_guard(defense: Identity) -> Identity:
    """The guard whose threshold a curve moves: the one on the request, else the one on the reply.

    It is empty for a list, which has no one threshold.
    """
    guards = _guards(defense, "guard") or _guards(defense, "output_guard")
    return guards[0] if len(guards) == 1 else {}


def with_threshold(defense: Identity, threshold: float) -> dict[str, Any]:
    """The identity at another threshold. It belongs to a guard's table, wherever that is used."""
    name = tuned_guard(defense)["name"]
    changed = dict(defense)
    for key in defense.keys() & _KEYS:
        guards = [
            {**guard, "threshold": threshold} if guard["name"] == name else guard
            for guard in _guards(defense, key)
        ]
        changed[key] = guards if len(guards) > 1 else guards[0]
    return changed


def _guards(defense: Identity, key: str) -> list[Identity]:
    found = defense.get(key, [])
    return found if isinstance(found, list) else [found]
