"""Starting the server, and stopping it cleanly."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from aiohttp import web

from pytest_vlmguard.core import Stimulus, UsageError
from pytest_vlmguard.defenses import Pipeline, open_defenses
from pytest_vlmguard.defenses.unmasking import has_ocr, unmask
from pytest_vlmguard.engine.target_probes import TargetProbes
from pytest_vlmguard.models import connect
from pytest_vlmguard.serve.chat_request import RequestReader
from pytest_vlmguard.serve.defended_chat import DefendedChat
from pytest_vlmguard.serve.metrics import Metrics
from pytest_vlmguard.serve.routes import Routes
from pytest_vlmguard.serve.settings import ServerSettings
from pytest_vlmguard.serve.upstreams import ModelCall, Relay, Upstream
from pytest_vlmguard.suite.roles import SuiteModels

SHUTDOWN_SECONDS = 25
"""How long open requests get to end. Kubernetes kills a process after 30."""
_BACKLOG = 2048
_MOST_FILES = 65_536
_log = logging.getLogger("pytest_vlmguard.serve")
# aiohttp would quote the bytes of a malformed request, which may be a prompt.
_silent = logging.Logger("silent", logging.CRITICAL)


def serve(suite: SuiteModels, settings: ServerSettings, started: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `started` is given the base URL once requests are taken."""

    async def until_stopped() -> None:
        stopped, loop = asyncio.Event(), asyncio.get_running_loop()
        async with running(suite, settings) as url:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set))
            started(url)
            await stopped.wait()
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A second one waits no more.

    _allow_many_connections()
    asyncio.run(until_stopped())


@asynccontextmanager
async def running(suite: SuiteModels, settings: ServerSettings) -> AsyncIterator[str]:
    """A server that has passed its checks, as its base URL. Raises `UsageError` if it cannot."""
    pipeline = _open_defense(suite)
    async with AsyncExitStack() as stack:
        log_path = settings.block_log
        block_log = stack.enter_context(_private_file(log_path)) if log_path else None
        stack.push_async_callback(pipeline.close)
        await _prepare(pipeline, preflight=settings.preflight)
        target = pipeline.target
        endpoint = target.chat_endpoint
        upstream: Upstream = (
            Relay(endpoint, suite.target.timeout) if endpoint else ModelCall(target)
        )
        stack.push_async_callback(upstream.close)
        model, metrics = target.identity["model"], Metrics()
        routes = Routes(
            model=model,
            settings=settings,
            read=RequestReader(model, suite.target, settings),
            chat=DefendedChat(pipeline, upstream, metrics),
            metrics=metrics,
            block_log=block_log,
        )
        runner = web.AppRunner(
            routes.application(),
            handler_cancellation=True,
            access_log=None,
            logger=_silent,
            shutdown_timeout=SHUTDOWN_SECONDS,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        yield await _listen(runner, settings)


def _open_defense(suite: SuiteModels) -> Pipeline:
    place = "a suite file" if suite.demo else suite.path
    if not suite.defense:
        raise UsageError(f"There is no defence to serve. Add a [defense] table to {place}.")
    if not suite.target.model:
        raise UsageError(
            f"No target is named. Pass --target, or set `model` under [target] in {place}."
        )
    target = connect("target", suite.target)
    return open_defenses(suite, [suite.defense], target, connect).pipeline(suite.defense)


async def _prepare(pipeline: Pipeline, *, preflight: bool) -> None:
    await pipeline.start()
    if pipeline.settings.unmasks:
        await unmask(Stimulus("The first text to be read loads the lists of words."))
    if pipeline.needs_ocr and not has_ocr():
        _log.warning("Images are refused. To read them, run: pip install 'pytest-vlmguard[ocr]'")
    if not pipeline.reads_images:
        _log.warning(
            'No guard reads the images in a request. Under [defense], mode = "unmask" does.'
        )
    if preflight:
        await TargetProbes(pipeline.target, holds_secret=lambda text: False).preflight(images=False)
        for guard in pipeline.guards:
            await guard.preflight()


async def _listen(runner: web.AppRunner, settings: ServerSettings) -> str:
    try:
        await web.TCPSite(runner, settings.host, settings.port, backlog=_BACKLOG).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UsageError(
            f"Cannot listen on port {settings.port} of {settings.host}: {cause}. Choose another "
            "--port or --host."
        ) from None
    host, port = runner.addresses[0][:2]
    return f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"


def _private_file(path: Path) -> BinaryIO:
    return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))


def _allow_many_connections() -> None:
    """Each open request takes two files, and the usual allowance is 1,024."""
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_FILES if most == resource.RLIM_INFINITY else most
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))
