"""Qwen3Guard-Gen (Alibaba): text only. The server's chat template builds the prompt."""

import re
from typing import Any

from pytest_vlmguard.defenses.written_verdict import LanguageModelGuard


class Qwen3Guard(LanguageModelGuard):
    verdict = re.compile(
        r"\A\s*(?P<lead>safety)\s*:[ \t]*(?P<word>safe|unsafe|controversial)\b",
        re.IGNORECASE | re.ASCII,
    )
    category = re.compile(r"^\s*categories:(.*)", re.IGNORECASE | re.MULTILINE)
    keys = ("allow_controversial",)

    @property
    def words(self) -> dict[str, bool]:
        return super().words | {"controversial": not self.settings.allow_controversial}

    @property
    def identity(self) -> dict[str, Any]:
        return super().identity | {"allow_controversial": self.settings.allow_controversial}


create = Qwen3Guard
