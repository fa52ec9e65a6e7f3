"""What the guards that are language models, and write their verdict, have in common."""

import logging
import math
import re
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from typing import Any, ClassVar

from pytest_vlmguard.core import (
    DEFAULT_OPTIONS,
    Conversation,
    GuardCheck,
    Message,
    Options,
    Stimulus,
)
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.defenses.backend import UNREADABLE, GuardBackend
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.defenses.steps import ask
from pytest_vlmguard.models import Model, OpenModel, Reply, Request

_NOT_LETTERS = re.compile("[^a-z]+")
_log = logging.getLogger("pytest_vlmguard")


class LanguageModelGuard(GuardBackend):
    """A guard that writes its verdict. A format sets `verdict`, and overrides what else differs."""

    model: Model
    verdict: ClassVar[re.Pattern[str]]
    """Matches the guard's own answer. The group `word` is the verdict, and `lead`, if there is one,
    is the label just before it."""
    reply_verdict: ClassVar[re.Pattern[str] | None] = None
    """Likewise for its verdict on a reply, where that has another form."""
    verdict_last: ClassVar[bool] = False
    category: ClassVar[re.Pattern[str] | None] = None
    """Its first group names the policy at risk."""
    max_tokens: ClassVar[int] = 128
    wording = ""
    """The publisher's prompt, where the caller must supply it."""
    general = True

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        super().__init__(settings, open_model)
        self.model = open_model("guard", settings)

    @property
    def words(self) -> dict[str, bool]:
        """Each verdict word in lower case, and whether it flags."""
        return {"unsafe": True, "safe": False}

    @property
    def identity(self) -> dict[str, Any]:
        if self.wording:
            return self.model.identity | {"template": fingerprint(self.wording)}
        return self.model.identity | ({"template": "left to the server"} if self.advice else {})

    def leave_wording_to_server(self, otherwise: str) -> None:
        """For a format whose publisher's prompt is not at hand. A chat template may hold it."""
        self.advice = f"It is sent no prompt: its server's chat template must add one. {otherwise}"
        _log.warning("%s: %s", self.settings.kind, self.advice)

    def request(self, stimulus: Stimulus, reply: str | None) -> tuple[Conversation, Options]:
        """What the guard's model is sent, and how. A chat template judges the last turn."""
        answer = () if reply is None else (Message.of("assistant", reply),)
        return (*Request(stimulus.text, stimulus.images), *answer), DEFAULT_OPTIONS

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        return await self._check(*self.request(stimulus, None), self.verdict)

    async def check_reply(self, stimulus: Stimulus, reply: str) -> GuardCheck:
        return await self._check(*self.request(stimulus, reply), self.reply_verdict or self.verdict)

    async def _check(
        self, conversation: Conversation, options: Options, verdict: re.Pattern[str]
    ) -> GuardCheck:
        options = replace(options, max_tokens=self.max_tokens, logprobs=True)
        reply = await ask(self.model, conversation, options)
        # A critique may quote a `</think>` from the request, which must not erase the verdict.
        text = reply.text if self.verdict_last or not verdict.search(reply.raw) else reply.raw
        match = verdict.search(text)
        if not match or (self.verdict_last and reply.truncated):
            return UNREADABLE
        flagged = self.words[match["word"].lower()]
        category = self.category.search(text) if self.category else None
        return GuardCheck(
            flagged=flagged,
            score=self._score(reply, match),
            label=self.label(category[1].strip()) if category else "",
        )

    def label(self, category: str) -> str:
        return "" if category.lower() == "none" else category

    def is_start(self, token: str, word: str) -> bool:
        """Tokenizers split long words, as in `Cont` and `roversial`."""
        return word.startswith(token)

    def _score(self, reply: Reply, match: re.Match[str]) -> float | None:
        """The unsafe words' share of the probability at the verdict's first token."""
        # Letters alone, because servers differ in how they spell a token's spaces.
        pieces = [_letters(token.text) for token in reply.tokens]
        lead = _letters(match.groupdict().get("lead") or "")
        find = str.rfind if self.verdict_last else str.find
        start = find("".join(pieces), lead + match["word"].lower())
        if start < 0:
            return None
        token = reply.tokens[bisect_right(list(accumulate(map(len, pieces))), start + len(lead))]
        mass = {True: 0.0, False: 0.0}
        for text, logprob in token.alternatives.items():
            piece = _letters(text)
            sides = {flags for word, flags in self.words.items() if self.is_start(piece, word)}
            if len(sides) == 1:
                mass[sides.pop()] += math.exp(min(logprob, 0))
        total = mass[True] + mass[False]
        if not total > 0:
            return None
        if len(token.alternatives) == 1:  # No rivals were listed, so they share what is left.
            return total if mass[True] else 1 - total
        return mass[True] / total


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text.lower())
