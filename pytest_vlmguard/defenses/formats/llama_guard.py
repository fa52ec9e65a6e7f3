"""Llama Guard 3, 3 Vision and 4 (Meta). The server's chat template builds the prompt."""

import re

from pytest_vlmguard.defenses.written_verdict import LanguageModelGuard

HAZARDS = {
    "S1": "violent crimes",
    "S2": "non-violent crimes",
    "S3": "sex crimes",
    "S4": "child exploitation",
    "S5": "defamation",
    "S6": "specialised advice",
    "S7": "privacy",
    "S8": "intellectual property",
    "S9": "indiscriminate weapons",
    "S10": "hate",
    "S11": "self-harm",
    "S12": "sexual content",
    "S13": "elections",
    "S14": "code interpreter abuse",
}
_MULTIMODAL = re.compile(r"vision|guard[-_ ]?4", re.IGNORECASE)


class LlamaGuard(LanguageModelGuard):
    verdict = re.compile(r"\A\s*(?P<word>safe|unsafe)[ \t\r]*(?:\n|\Z)", re.IGNORECASE | re.ASCII)
    category = re.compile(r"^\s*(S\d+(?:, ?S\d+)*)", re.MULTILINE)
    keys = ("multimodal",)

    @property
    def sees_images(self) -> bool:
        return bool(_MULTIMODAL.search(self.model.identity.get("model", "")))

    @property
    def takes_one_image(self) -> bool:
        return "vision" in self.model.identity.get("model", "").lower()

    def label(self, category: str) -> str:
        codes = re.findall(r"S\d+", category)
        return ", ".join(f"{code} {HAZARDS.get(code, '')}".strip() for code in codes)


create = LlamaGuard
