"""The run as pytest sees it. Loaded only when a --vlm flag is given."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

import pytest


class _PlainImports:
    """Keeps pytest from rewriting this package's asserts, as it does for every plugin.

    That parses each module afresh where no cache can be kept: half a second of every CI run.
    """

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_vlmguard.") else None


def register(config: pytest.Config) -> None:
    sys.meta_path.insert(0, _PlainImports)
    config.add_cleanup(lambda: sys.meta_path.remove(_PlainImports))

    from pytest_vlmguard.session.items import Items, Source

    source: Source
    if hasattr(config, "workerinput"):
        from pytest_vlmguard.session.workers import Remote

        source = Remote(config.workerinput)
    else:
        from pytest_vlmguard.session.controller import Controller  # Workers need no engine.

        source = Controller(config)
        config.pluginmanager.register(source, "vlmguard-controller")
    config.pluginmanager.register(Items(source), "vlmguard-session")
