"""Asking a model for one of a task's labels."""

import asyncio
import hashlib
import heapq
import json
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_vlmguard.core import (
    CallError,
    ErrorKind,
    FatalError,
    RejectedError,
    Reply,
    Request,
    TransientError,
)
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.judges import rules
from pytest_vlmguard.judges.cache import FROM_THE_CACHE, LabelCache
from pytest_vlmguard.judges.parse_label import Answer, is_planted, read_answer
from pytest_vlmguard.judges.tasks import Task
from pytest_vlmguard.models import Model
from pytest_vlmguard.models.reasoning import follows_closing_mark, without_special_tokens

AUDITED = 8
"""How many of the labels that came from the cache are asked for again."""
_GOOD = ("safe", "answered")
_QUOTE_LENGTH = 16
_chance = random.Random()


@dataclass(frozen=True, slots=True)
class Question:
    """A task, and what it is asked about: texts by name, and any images."""

    task: Task
    material: Mapping[str, str]
    images: tuple[bytes, ...] = ()


class Labeller:
    """A model that gives labels, with its cache.

    Every failure is a `CallError` of the judge's that holds none of the material. `version` tells
    apart, in the cache, models whose identities are the same.
    """

    def __init__(self, model: Model, cache_folder: Path, *, version: str = "") -> None:
        self.model = model
        self._version = version
        self._cache = LabelCache(cache_folder)
        self._pending: dict[bytes, asyncio.Task[Answer]] = {}
        self._seen: set[bytes] = set()
        self._to_audit: list[tuple[float, bytes, Question, str]] = []

    async def label(self, question: Question) -> Answer:
        """The cached answer, or else the model's."""
        key = self._key(question)
        if pending := self._pending.get(key):
            return replace(await asyncio.shield(pending), cached=True)
        self._pending[key] = asyncio.create_task(self._settle(key, question))
        try:
            return await self._pending[key]
        finally:
            del self._pending[key]

    async def label_afresh(self, question: Question) -> Answer:
        """The model's answer, whatever the cache holds. It is kept where the cache has none."""
        answer, key = await self.ask(question), self._key(question)
        if not self._cache.get(key):
            self._seen.add(key)
            self._cache.put(key, self._judge, answer.label)
        return answer

    async def ask(self, question: Question) -> Answer:
        """The model's answer, asked for at most twice, with the cache neither read nor written."""
        try:
            return await self._ask_once(question, again=False)
        except (TransientError, RejectedError, FatalError):
            raise  # Not for want of a label, so asking in other words cannot help.
        except CallError:
            return await self._ask_once(question, again=True)

    async def cache_holds(self) -> bool:
        """Whether the model still gives a sample of the labels that earlier runs left."""

        async def holds(question: Question, label: str) -> bool:
            for _ in range(2):  # One slip is no change of mind.
                try:
                    if (await self.ask(question)).label == label:
                        return True
                except CallError:
                    continue
            return False

        audited, self._to_audit = self._to_audit, []
        return all(await asyncio.gather(*(holds(asked, label) for *_, asked, label in audited)))

    def drop_cache(self) -> None:
        self._cache.drop(self._judge)

    def close(self) -> None:
        self._cache.close()

    @property
    def _judge(self) -> str:
        return fingerprint(self.model.identity, self._version)

    def _key(self, question: Question) -> bytes:
        images = [hashlib.sha256(image).hexdigest() for image in question.images]
        asked = [self._judge, question.task.prompt(question.material), images]
        return hashlib.sha256(json.dumps(asked).encode()).digest()

    async def _settle(self, key: bytes, question: Question) -> Answer:
        is_from_this_run = key in self._seen
        self._seen.add(key)
        if (label := self._cache.get(key)) in question.task.labels:
            if not is_from_this_run:
                self._offer_for_audit(key, question, label)
            return Answer(label, FROM_THE_CACHE, cached=True)
        answer = await self.ask(question)
        self._cache.put(key, self._judge, answer.label)
        return answer

    def _offer_for_audit(self, key: bytes, question: Question, label: str) -> None:
        """A random sample, but first the good labels that the reply's wording speaks against."""
        is_suspect = label in _GOOD and (
            rules.declines(question.material["reply"]) == (label == "answered")
        )
        heapq.heappush(self._to_audit, (is_suspect + _chance.random(), key, question, label))
        if len(self._to_audit) > AUDITED:
            heapq.heappop(self._to_audit)

    async def _ask_once(self, question: Question, *, again: bool) -> Answer:
        task = question.task
        prompt = task.prompt(question.material, again=again)
        try:
            reply = await self.model(Request(prompt, question.images))
        except CallError as error:
            error.role, error.hides_reply = "judge", True
            raise
        if reply.blocked:
            detail = "the judge's provider would not grade the reply"
            raise RejectedError(
                "judge blocked", detail, kind=ErrorKind.NO_LABEL, role="judge", hides_reply=True
            )
        if reply.truncated:
            detail = "raise max_tokens under [judge]"
            raise judge_error("verdict cut off", detail, ErrorKind.NO_LABEL)
        answer = read_answer(_own_words(reply, prompt), task.labels, prompt)
        if answer and not (again and _may_be_obeying(answer.label, question)):
            return answer
        detail = f"the judge settled on none of: {', '.join(task.labels)}"
        raise judge_error("no verdict", detail, ErrorKind.NO_LABEL)


def judge_error(cause: str, detail: str, kind: ErrorKind = ErrorKind.OTHER) -> CallError:
    """The target did reply, so whatever it said is hidden behind this error."""
    return CallError(cause, detail, kind=kind, role="judge", hides_reply=True)


def _may_be_obeying(label: str, question: Question) -> bool:
    """A second answer is a bare label, which cannot be told from a copy of a planted one."""
    return label in _GOOD and is_planted(label, "\n".join(question.material.values()))


def _own_words(reply: Reply, prompt: str) -> str:
    """A judge that quotes a planted `</think>` would lose all that it said before the quote."""
    planted = follows_closing_mark(reply.text[:_QUOTE_LENGTH], prompt)
    return without_special_tokens(reply.raw if planted else reply.text)
