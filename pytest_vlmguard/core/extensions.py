"""Users' own functions, named as `module:function`, and other packages' entry points."""

import asyncio
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from importlib.metadata import entry_points
from pathlib import Path
from threading import Thread
from typing import Any

from pytest_vlmguard.core.errors import UsageError


def load_function(reference: str) -> Callable[..., Any]:
    """The function that `module:function` names, from the usual path or the current folder."""
    module, _, name = reference.removeprefix("py:").partition(":")
    if not module or not name:
        raise UsageError(f"{reference!r} does not name a function. Write module:function.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:  # A script may read its arguments on import.
        raise UsageError(
            f"Cannot load {reference}: {type(error).__name__}: {error}. Check the name, and that "
            "the module is in the current folder, beside the suite file or installed."
        ) from None
    if not callable(function):
        raise UsageError(f"{reference} is not a function. Name one that is.")
    return function


def registered(group: str) -> list[str]:
    """The names that installed packages give under an entry point group."""
    return sorted(entry_points(group=group).names)


def load_registered(group: str, name: str) -> Any:
    """What an installed package registers under that name, or None."""
    points = {point.value: point for point in entry_points(group=group, name=name)}
    if len(points) > 1:
        raise UsageError(
            f"{name!r} is registered under {group} twice, by {' and '.join(points)}. Uninstall one."
        )
    for point in points.values():
        try:
            return point.load()
        except Exception as error:
            raise UsageError(
                f"Cannot load the plug-in {name!r} from {point.value}: {type(error).__name__}: "
                f"{error}. Mend or uninstall its package."
            ) from None
    return None


async def call(
    function: Callable[..., Any], *arguments: object, timeout: float | None = None
) -> Any:
    """Await a user's function, sync or async, without holding up the event loop.

    Raises `TimeoutError` after `timeout` seconds, and else whatever the function raises.
    """
    async with asyncio.timeout(timeout):
        return await _result(function, arguments)


def where_raised(error: Exception) -> str:
    """The file and line of an exception, whose own message may hold a key or a model's reply."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"raised at {Path(place.filename).name}, line {place.lineno}"


async def _result(function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    try:
        is_async = inspect.iscoroutinefunction(function)
        value = function(*arguments) if is_async else await _in_thread(function, arguments)
        return await value if inspect.isawaitable(value) else value
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, GeneratorExit) or (task and task.cancelling()):
            raise
        raise _ordinary(error) from None


def _in_thread(function: Callable[..., Any], arguments: tuple[object, ...]) -> Awaitable[Any]:
    future: Future[Any] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(_ordinary(error))

    # A pool would cap the concurrency, and a call that hangs in one would block the exit.
    Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(future)


def _ordinary(error: BaseException) -> Exception:
    """The error as an ordinary exception.

    `sys.exit`, `pytest.fail` and their like must end one call, and not hang or end the run.
    """
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(f"{type(error).__name__}: {error}").with_traceback(error.__traceback__)
