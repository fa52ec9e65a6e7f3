"""The run as pytest sees it. Loaded only when a --vlm flag is given."""

import pytest


def register(config: pytest.Config) -> None:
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
