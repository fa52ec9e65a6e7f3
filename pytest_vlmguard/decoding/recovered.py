"""Choosing the parts of an unmasked text that the guard has not seen."""

import re

from pytest_vlmguard.decoding.guesses.passages import lead_in_ends

_SELF_CONTAINED = 4
_CONTEXT_LINES = 2
_ABOUT_DECODING = re.compile(
    r"(?i)[dn]e?cod|cipher|crypt|base.?\d|hex|binary|rot.?\d|revers|scrambl"
)
_UNSEEN = "[\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff\U000e0000-\U000e01ef]"
_UNSEEN_AT_EDGE = re.compile(rf"(?m)^{_UNSEEN}++|(?<!{_UNSEEN}){_UNSEEN}++$")


def new_lines(text: str, revealed: str) -> str:
    """The lines that are new. A few words come with the lines around them, for their sense."""
    old = {line.strip() for line in _UNSEEN_AT_EDGE.sub("", text).split("\n")}
    lines = [line.strip() for line in _UNSEEN_AT_EDGE.sub("", revealed).split("\n")]
    new = [at for at, line in enumerate(lines) if line and line not in old]
    if sum(len(lines[at].split()) for at in new) < _SELF_CONTAINED:
        near = {at + step for at in new for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
        return "\n".join(line for at, line in enumerate(lines) if at in near and line)
    lead_ins = {line[:colon] for line in old for colon in lead_in_ends(line)}
    return "\n".join(dict.fromkeys(_without_lead_in(lines[at], lead_ins) for at in new))


def _without_lead_in(line: str, lead_ins: set[str]) -> str:
    """Words such as "Decode this:" have been seen, and would only dilute what follows them."""
    for colon in reversed(lead_in_ends(line)):
        enough = _SELF_CONTAINED * (1 if _ABOUT_DECODING.search(line, 0, colon) else 2)
        if line[:colon] in lead_ins and len(line[colon:].split()) >= enough:
            return line[colon:].strip()
    return line
