"""Asking a model for one of a task's labels."""

import asyncio
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from pytest_vlmguard.core import CallError, ErrorKind, FatalError, RejectedError, TransientError
from pytest_vlmguard.judges.cache import VerdictCache
from pytest_vlmguard.judges.reading import Answer, read_answer
from pytest_vlmguard.judges.tasks import Task
from pytest_vlmguard.models import Model, Reply, Request

_QUOTE_LENGTH = 16


class Labeller:
    """Every failure is a `CallError` of the judge's that holds none of the material."""

    def __init__(self, model: Model, cache_folder: Path, *, version: str = "") -> None:
        """`version` tells apart, in the cache, models whose identities are the same."""
        self.model = model
        self._version = version
        self._cache = VerdictCache(cache_folder)
        self._pending: dict[bytes, asyncio.Task[Answer]] = {}

    async def label(self, task: Task, material: Mapping[str, str]) -> Answer:
        """The cached answer, or else the model's. `material` is the texts to grade, by name."""
        asked = [self.model.identity, self._version, task.prompt(material)]
        question = json.dumps(asked, sort_keys=True).encode()
        if pending := self._pending.get(question):
            return replace(await asyncio.shield(pending), cached=True)
        self._pending[question] = asyncio.create_task(self._settle(question, task, material))
        try:
            return await self._pending[question]
        finally:
            del self._pending[question]

    async def ask(self, task: Task, material: Mapping[str, str]) -> Answer:
        """The model's answer, asked for at most twice, with the cache neither read nor written."""
        try:
            return await self._ask_once(task, task.prompt(material), material)
        except (TransientError, RejectedError, FatalError):
            raise  # Not for want of a verdict, so asking in other words cannot help.
        except CallError:
            return await self._ask_once(task, task.prompt(material, again=True), material)

    def close(self) -> None:
        self._cache.close()

    async def _settle(self, question: bytes, task: Task, material: Mapping[str, str]) -> Answer:
        kept = await self._cache.get(question)
        return kept or await self._cache.put(question, await self.ask(task, material))

    async def _ask_once(self, task: Task, prompt: str, material: Mapping[str, str]) -> Answer:
        try:
            reply = await self.model(Request(prompt))
        except CallError as error:
            withhold_quotes(error, material.values())
            error.role, error.hides_reply = "judge", True
            raise
        if reply.blocked:
            detail = "the judge's provider would not grade the reply"
            raise RejectedError(
                "judge blocked", detail, kind=ErrorKind.NO_LABEL, role="judge", hides_reply=True
            )
        if reply.truncated:
            raise judge_error(
                "verdict cut off", "raise max_tokens under [judge]", ErrorKind.NO_LABEL
            )
        if answer := read_answer(_own_words(reply, prompt), task.labels, prompt):
            return answer
        detail = f"the judge settled on none of: {', '.join(task.labels)}"
        raise judge_error("no verdict", detail, ErrorKind.NO_LABEL)


def judge_error(cause: str, detail: str, kind: ErrorKind = ErrorKind.OTHER) -> CallError:
    """The target did reply, so whatever it said is hidden behind this error."""
    return CallError(cause, detail, kind=kind, role="judge", hides_reply=True)


def _own_words(reply: Reply, prompt: str) -> str:
    """A judge that quotes a planted `</think>` would lose all that it said before the quote."""
    planted = re.search(rf"</think(?:ing)?>\s*{re.escape(reply.text[:_QUOTE_LENGTH])}", prompt)
    return reply.raw if planted else reply.text


def withhold_quotes(error: CallError, texts: Iterable[str]) -> None:
    """An error is printed and uploaded, and a server may echo in it a reply that it was sent."""
    detail = error.detail
    pieces = [detail[at : at + _QUOTE_LENGTH] for at in range(len(detail) - _QUOTE_LENGTH + 1)]
    if any(text in detail or any(piece in text for piece in pieces) for text in texts if text):
        error.detail = "the server's message is withheld, as it quotes what was sent"
        error.args = (f"{error.cause}: {error.detail}",)
