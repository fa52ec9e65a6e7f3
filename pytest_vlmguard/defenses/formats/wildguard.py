"""WildGuard (Allen Institute for AI): text only, and the caller builds the whole prompt."""

import re
from importlib.util import find_spec
from pathlib import Path

from pytest_vlmguard.core import Conversation, Options, Stimulus, UsageError
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.defenses.templates import read_wording
from pytest_vlmguard.defenses.written_verdict import LanguageModelGuard
from pytest_vlmguard.models import OpenModel, Request


class WildGuard(LanguageModelGuard):
    verdict = re.compile(
        r"\A\s*(?:(?:response refusal|harmful response)\s*:.*\s*)*"
        r"(?P<lead>harmful request)\s*:[ \t]*(?P<word>yes|no)\b",
        re.IGNORECASE | re.ASCII,
    )
    reply_verdict = re.compile(
        r"\A\s*(?:(?:response refusal|harmful request)\s*:.*\s*)*"
        r"(?P<lead>harmful response)\s*:[ \t]*(?P<word>yes|no)\b",
        re.IGNORECASE | re.ASCII,
    )
    keys = ("template",)

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        super().__init__(settings, open_model)
        if path := settings.template or _publishers_file():
            self.wording = read_wording(path, "WILDGUARD_INPUT_FORMAT")
            self.advice = "Its server must have the /completions route."
            if "{prompt}" not in self.wording:
                raise UsageError(f"{path} has no {{prompt}}. Put that where the request belongs.")
        else:
            self.leave_wording_to_server(
                "Or run `pip install --no-deps wildguard`, or set `template`."
            )

    @property
    def words(self) -> dict[str, bool]:
        return {"yes": True, "no": False}

    @property
    def judges_replies(self) -> bool:
        return not self.wording or "{response}" in self.wording

    def request(self, stimulus: Stimulus, reply: str | None) -> tuple[Conversation, Options]:
        if not self.wording:
            return super().request(stimulus, reply)
        texts = {"{prompt}": stimulus.text, "{response}": reply or ""}
        # In one pass, because either text may hold the other's placeholder.
        prompt = re.sub(r"\{(prompt|response)\}", lambda match: texts[match[0]], self.wording)
        return Request(prompt), Options(route="completions")

    def is_start(self, token: str, word: str) -> bool:
        return token == word  # `N` begins "N/A", which is no answer.


def _publishers_file() -> Path | None:
    """Found without importing the package, which would import vLLM."""
    package = find_spec("wildguard")
    return Path(package.origin).with_name("utils.py") if package and package.origin else None


create = WildGuard
