"""The run as pytest sees it. Loaded only when a --vlm flag is given."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from _pytest.assertion.rewrite import AssertionRewritingHook

from pytest_vlmguard.session.collector import Collector


def register(config: pytest.Config) -> None:
    with _without_assert_rewriting():
        from pytest_vlmguard.session.items import Items, Source

    source: Source
    if hasattr(config, "workerinput"):
        from pytest_vlmguard.session.workers import Remote

        source = Remote(config.workerinput)
    else:
        collector = Collector()
        config.add_cleanup(collector.close)
        collector.freeze()
        with _without_assert_rewriting():
            from pytest_vlmguard.session.controller import Controller  # Workers need no engine.

        source = Controller(config, collector)
        config.pluginmanager.register(source, "vlmguard-controller")
    config.pluginmanager.register(Items(source), "vlmguard-session")


@contextmanager
def _without_assert_rewriting() -> Iterator[None]:
    """pytest parses every module of a plugin afresh: half a second where it can keep no cache."""
    hooks = [hook for hook in sys.meta_path if isinstance(hook, AssertionRewritingHook)]
    sys.meta_path[:] = [hook for hook in sys.meta_path if hook not in hooks]
    try:
        yield
    finally:
        sys.meta_path[:0] = hooks
