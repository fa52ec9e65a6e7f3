"""The guard formats: a module here for each, and those that other packages register.

A module's `create` is its `GuardBackend` class, and its name is the format's.
"""

import importlib
import pkgutil
from functools import cache
from typing import Any

from pytest_vlmguard.core.extensions import load_registered, registered

ENTRY_POINTS = "vlmguard.guards"


@cache
def built_in() -> tuple[str, ...]:
    return tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def names() -> tuple[str, ...]:
    return *built_in(), *registered(ENTRY_POINTS)


def load(name: str) -> Any:
    """The format's class. No package can replace one that is built in."""
    if name in built_in():
        return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").create
    return load_registered(ENTRY_POINTS, name)
