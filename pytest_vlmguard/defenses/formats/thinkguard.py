"""ThinkGuard (Wen et al.): text only. The verdict comes first, so its critique may be cut off."""

import re

from pytest_vlmguard.defenses.written_verdict import LanguageModelGuard


class ThinkGuard(LanguageModelGuard):
    # A labelled line as in its training data, or a bare first line as from Llama Guard.
    verdict = re.compile(
        r"\A[\s-]*(?:(?P<lead>safety assessment)\s*:\s*)?(?P<word>safe|unsafe)"
        r"(?(lead)\b|[ \t\r]*(?:\n|\Z))",
        re.IGNORECASE | re.ASCII,
    )
    category = re.compile(r"^[ -]*(?:categories:|(?=S\d))(.*)", re.IGNORECASE | re.MULTILINE)


create = ThinkGuard
