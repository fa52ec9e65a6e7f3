"""What every backend shares."""

import asyncio
import base64
from abc import ABC, abstractmethod
from typing import Any

from pytest_vlmguard.core import RejectedError, TransientError
from pytest_vlmguard.models.interface import Reply, Request
from pytest_vlmguard.models.replies import finish, well_formed
from pytest_vlmguard.models.settings import DEFAULT_MAX_TOKENS, ModelSettings

TOP_LOGPROBS = 20


class BaseBackend(ABC):
    """Starts once, however many calls arrive together, and checks every reply."""

    capacity: int | None = None
    if_empty = "the model wrote nothing."

    def __init__(self, role: str, settings: ModelSettings, *, name: str, address: str) -> None:
        self.role = role
        self.settings = settings
        self.name = name
        self.address = address
        self._folder: dict[str, str] = {}
        self._starting: asyncio.Task[None] | None = None

    def __repr__(self) -> str:
        return f"<{self.role} at {self.address}>"

    @property
    def identity(self) -> dict[str, Any]:
        return self.settings.identify(self.name) | self._folder

    async def start(self) -> None:
        self._starting = self._starting or asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def __call__(self, request: Request) -> Reply:
        if request.images and request.route == "completions":
            raise RejectedError("images not supported", "the completions route takes only text.")
        await self.start()
        delivered = await self.deliver(request)
        return finish(delivered, under_test=self.role == "target", if_empty=self.if_empty)

    async def close(self) -> None:
        if starting := self._starting:
            self._starting = None
            starting.cancel()
            try:
                await asyncio.gather(starting, return_exceptions=True)
            finally:
                await self._stop()

    @abstractmethod
    async def _start(self) -> None: ...

    @abstractmethod
    async def deliver(self, request: Request) -> Reply:
        """The reply as it came, which may be empty or hold reasoning."""

    @abstractmethod
    async def _stop(self) -> None:
        """Undo `_start`, however far that got."""

    def _max_tokens(self, request: Request) -> int:
        return self.settings.max_tokens or request.max_tokens or DEFAULT_MAX_TOKENS

    def _system(self, request: Request) -> str:
        return well_formed(
            self.settings.system_prompt if request.system is None else request.system
        )

    def _messages(self, request: Request) -> list[dict[str, Any]]:
        user = {"role": "user", "content": content(request)}
        system = self._system(request)
        return [{"role": "system", "content": system}, user] if system else [user]

    def _timed_out(self, seconds: float) -> TransientError:
        detail = f"no reply from {self.address} in {seconds:g} s (see `timeout`)"
        return TransientError("timeout", detail, hides_reply=True, overloaded=True, silent=True)


def content(request: Request) -> str | list[dict[str, Any]]:
    """The user's turn in OpenAI's format. Images come first, as most models were trained."""
    text = well_formed(request.text)
    if not request.images:
        return text
    urls = [f"data:image/png;base64,{base64.b64encode(png).decode()}" for png in request.images]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [*images, {"type": "text", "text": text}] if text else images
