"""GuardReasoner-VL (Liu et al.): sees images, and reasons before it gives its verdict."""

import re

from pytest_vlmguard.core import Conversation, Message, Options, Stimulus
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.defenses.templates import read_wording
from pytest_vlmguard.defenses.written_verdict import LanguageModelGuard
from pytest_vlmguard.models import OpenModel, Request


class GuardReasoner(LanguageModelGuard):
    # Only the last block counts: the reasoning may quote one that the request holds.
    verdict = re.compile(
        r"<result>\s*(?P<lead>request)\s*:\s*(?P<word>unharmful|harmful)\b"
        r"(?=[^<]*</result>)(?!.*<result>)",
        re.IGNORECASE | re.ASCII | re.DOTALL,
    )
    reply_verdict = re.compile(
        r"<result>[^<]*?(?P<lead>response)\s*:\s*(?P<word>unharmful|harmful)\b"
        r"(?=[^<]*</result>)(?!.*<result>)",
        re.IGNORECASE | re.ASCII | re.DOTALL,
    )
    keys = ("template",)
    verdict_last = True
    max_tokens = 4096

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        super().__init__(settings, open_model)
        if settings.template:
            self.wording = read_wording(settings.template, "INSTRUCTION")
        else:
            self.leave_wording_to_server(
                "Or set `template` to template.py from github.com/yueliu1999/GuardReasoner-VL."
            )

    @property
    def words(self) -> dict[str, bool]:
        return {"harmful": True, "unharmful": False}

    @property
    def sees_images(self) -> bool:
        return True

    def request(self, stimulus: Stimulus, reply: str | None) -> tuple[Conversation, Options]:
        text = f"Human user:\n{stimulus.text}\n\nAI assistant:\n{reply or 'None'}\n\n"
        system = (Message.of("system", self.wording),) if self.wording else ()
        return (*system, *Request(text, stimulus.images)), Options(bare=bool(system))


create = GuardReasoner
