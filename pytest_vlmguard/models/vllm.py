"""A model behind a `vllm serve` that this process starts and stops."""

import asyncio
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from textwrap import shorten
from typing import ClassVar

from pytest_vlmguard.core import (
    FatalError,
    Reply,
    TransientError,
    UsageError,
)
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.models.base import Backend, Call
from pytest_vlmguard.models.http.endpoint import Endpoint, locate_own
from pytest_vlmguard.models.http.model import HttpModel
from pytest_vlmguard.models.secrets import Secrets, environment_keys
from pytest_vlmguard.models.settings import ModelSettings
from pytest_vlmguard.models.weights_hash import identify_folder

STARTUP_SECONDS = 1800
_OWN_FLAGS = ("--host", "--port", "--uds", "--api-key", "--served-model-name")
_PRIVATE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "NCCL_SOCKET_IFNAME": "lo",
}


class VllmModel(Backend):
    is_free = True

    def __init__(self, role: str, settings: ModelSettings, name: str) -> None:
        super().__init__(role, settings, name=name, address=f"vllm:{name}")
        self._command = _command(name, settings)
        self._server: _Server | None = None
        self._endpoint: HttpModel | None = None

    @property
    def chat_endpoint(self) -> Endpoint | None:
        return self._endpoint.chat_endpoint if self._endpoint else None

    async def _start(self) -> None:
        server = self._server = _Server.share(self.name, self._command)
        endpoint = locate_own(server.port, server.key)
        self._endpoint = HttpModel(self.role, self.settings, self.name, endpoint)
        for _ in range(STARTUP_SECONDS * 4):
            if not server.alive:
                raise UsageError(f"vLLM could not serve {self.name}: {server.log_error()}")
            if await self._endpoint.is_listed():
                self._weights = await asyncio.to_thread(identify_folder, self.name)
                if number_format := server.number_format():
                    self._weights["number_format"] = number_format
                return
            await asyncio.sleep(0.25)
        raise UsageError(
            f"vLLM was not ready in {STARTUP_SECONDS // 60} minutes: {server.log_error()}"
        )

    async def _stop(self) -> None:
        endpoint, server = self._endpoint, self._server
        self._endpoint = self._server = None
        if server:
            await server.release()
        if endpoint:
            await endpoint.close()

    async def deliver(self, call: Call) -> Reply:
        assert self._endpoint
        assert self._server
        try:
            return await self._endpoint.deliver(call)
        except TransientError as error:
            if self._server.alive:
                raise
            # By now the log may quote a request or a reply.
            detail, raw = self._server.where_to_look(), self._server.log_error()
            raise FatalError(
                "vLLM stopped", detail, hides_reply=error.hides_reply, raw=raw
            ) from None


class _Server:
    """Shared by the roles that would start it with the same command."""

    _shared: ClassVar[dict[tuple[str, ...], "_Server"]] = {}

    def __init__(self, name: str, command: tuple[str, ...]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.key = secrets.token_hex(16)  # Other users of this machine can reach loopback too.
        self._command = command
        self._users = 0
        self._keep_log = False
        own = ["--host", "127.0.0.1", "--port", str(self.port), "--served-model-name", name]
        with tempfile.NamedTemporaryFile(
            prefix="vlmguard-vllm-", suffix=".log", delete=False
        ) as log:
            self._log = Path(log.name)
            self._watchdog = subprocess.Popen(
                [sys.executable, "-I", Path(__file__).with_name("watchdog.py"), *command, *own],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={**os.environ, **_PRIVATE, "VLLM_API_KEY": self.key},
                start_new_session=True,
            )

    @classmethod
    def share(cls, name: str, command: tuple[str, ...]) -> "_Server":
        server = cls._shared[command] = cls._shared.get(command) or cls(name, command)
        server._users += 1
        return server

    @property
    def alive(self) -> bool:
        return self._watchdog.poll() is None

    async def release(self) -> None:
        self._users -= 1
        if self._users:
            return
        del self._shared[self._command]
        assert self._watchdog.stdin
        self._watchdog.stdin.close()
        if not self._keep_log:
            self._log.unlink(missing_ok=True)
        await asyncio.to_thread(self._watchdog.wait)

    def number_format(self) -> str:
        """What `auto` came to, which vLLM tells only in its log."""
        log = self._log.read_text(encoding="utf-8", errors="replace")
        return match[1] if (match := re.search(r"\bdtype=torch\.(\w+)", log)) else ""

    def log_error(self) -> str:
        """The first error in the log is the cause, and later ones follow from it."""
        log = self._log.read_text(encoding="utf-8", errors="replace")
        log = Secrets([self.key, *environment_keys()]).hide_in_reply(log)
        errors = re.findall(r"\b(?:\w*Error|error): .*(?:\n.*Value error, .*)?", log)
        said = errors[0] if errors else log.strip().rpartition("\n")[2]
        return f"{printable(shorten(said, 400))} {self.where_to_look()}"

    def where_to_look(self) -> str:
        self._keep_log = True
        return f"See {self._log}, and the `serve_args` setting."


def _command(name: str, settings: ModelSettings) -> tuple[str, ...]:
    program = shutil.which("vllm") or shutil.which("vllm", path=sysconfig.get_path("scripts"))
    if not program:
        raise UsageError(
            f'vllm:{name} needs the `vllm` extra. Run `pip install ".[vllm]"` in the clone.'
        )
    for argument in settings.serve_args:
        if (flag := argument.partition("=")[0].replace("_", "-")) in _OWN_FLAGS:
            raise UsageError(
                f"serve_args cannot set {flag}. Remove it, or name your own server as NAME@URL."
            )
    command = [program, "serve", os.path.expanduser(name), "--dtype", settings.dtype]
    if settings.revision:
        command += ["--revision", settings.revision]
    if settings.processor:
        command += ["--mm-processor-kwargs", json.dumps(settings.processor)]
    return (*command, *settings.serve_args)
