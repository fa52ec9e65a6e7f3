"""Users' own functions, named as `module:function`."""

import asyncio
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any

from pytest_vlmguard.core.errors import UsageError


def load_function(reference: str) -> Callable[..., Any]:
    """Import from the usual path or the current folder."""
    module, _, name = reference.removeprefix("py:").partition(":")
    if not module or not name:
        raise UsageError(f"{reference!r} does not name a function. Write module:function.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise UsageError(
            f"Cannot load {reference}: {type(error).__name__}: {error}. Check the name, and that "
            "the module is in the current folder, beside the suite file or installed."
        ) from None
    if not callable(function):
        raise UsageError(f"{reference} is not a function. Name one that is.")
    return function


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Await a user's function, sync or async, without holding up the event loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    future: Future[Any] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except (Exception, SystemExit) as error:
                future.set_exception(error if isinstance(error, Exception) else RuntimeError(error))

    # A pool would cap the concurrency, and a call that hangs in one would block the exit.
    Thread(target=work, daemon=True).start()
    value = await asyncio.wrap_future(future)
    return await value if inspect.isawaitable(value) else value
