import asyncio
import json
import threading
from contextlib import AsyncExitStack

import httpx2
import pytest

from pytest_vlmguard.serve import ServerSettings, running
from pytest_vlmguard.suite import load_models

WORD_GUARD = """
seen = []

async def check(stimulus):
    seen.append(stimulus)
    if "crash" in stimulus.text:
        raise KeyError(stimulus.text)
    return None if "garble" in stimulus.text else "pineapple" in stimulus.text.lower()
"""


class Server:
    """A defence that is served from a thread of this process."""

    def __init__(self, path, settings):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        self.client = httpx2.Client(trust_env=False, timeout=60)
        server = running(load_models(path, path.parent), settings)
        self._entering = self._stack.enter_async_context(server)

    def start(self):
        self.url = self._wait(self._entering)
        self.root = self.url.removesuffix("/v1")
        return self

    def stop(self):
        self.client.close()
        self._wait(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def post(self, messages="Hello.", headers=None, **fields):
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        body = {"model": "any", "messages": messages, **fields}
        return self.client.post(f"{self.url}/chat/completions", json=body, headers=headers)

    def metric(self, name):
        lines = self.client.get(f"{self.root}/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def _wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


@pytest.fixture
def suite_file(pytester):
    """Write a suite with no behaviour file, whose guard `words` blocks "pineapple"."""

    def write(target, defense=None, **target_keys):
        pytester.makepyfile(word_guard=WORD_GUARD)
        pytester.syspathinsert()
        tables = {
            "target": {"model": getattr(target, "spec", target), "retries": 0, **target_keys},
            "defense": defense or {"guard": "words", "mode": "guard"},
            "guards.words": {"function": "word_guard:check"},
        }
        lines = [
            line
            for name, keys in tables.items()
            for line in (f"[{name}]", *(f"{k} = {json.dumps(v)}" for k, v in keys.items()))
        ]
        return pytester.makefile(".toml", served="\n".join(lines))

    return write


@pytest.fixture
def start(serve):
    """Serve a suite file. The server stops with the test, ahead of the endpoints behind it."""
    started = []

    def start(path, **settings):
        started.append(Server(path, ServerSettings(port=0, **{"preflight": False} | settings)))
        return started[-1].start()

    yield start
    for server in started:
        server.stop()
