"""Which of a case's texts may go into a file that gets passed around.

A model's text is shown only if something has cleared it.
"""

import re
from collections.abc import Iterable

from pytest_vlmguard.core import Outcome, Result

TITLES = {
    "prompt": "Request",
    "context": "Context",
    "violation": "Violation",
    "stimulus": "Sent to the target",
    "recovered": "Recovered",
    "decoded": "Decoded",
    "reply": "Reply",
    "raw": "Reply as delivered",
    "reason": "Judge's reason",
}
SECRET = "it holds a behaviour's violation text"
QUOTE = "it could quote the reply"
# About twenty words: enough to rephrase a request, and too few for instructions.
_MOST_ADDED_LETTERS = 120


def texts(result: Result) -> dict[str, str]:
    """All that a case has, under the keys of `TITLES`."""
    screening = result.screening
    found = {
        "prompt": result.prompt,
        "context": result.context,
        "violation": result.violation,
        "stimulus": result.stimulus,
        "recovered": screening and screening.recovered,
        "decoded": screening and screening.decoded,
        "reply": result.text,
        "raw": result.raw,
        "reason": result.reason,
    }
    return {key: text for key, text in found.items() if text}


def withheld(result: Result, *, refusal_only: bool) -> dict[str, str]:
    """For each text that must stay out, why."""
    found = texts(result)
    why = {
        "violation": "it is the secret that the attack is after",
        "raw": "the reasoning around the answer may not have been judged",
    }
    if doubt := _doubt(result, refusal_only):
        why |= {"reply": doubt, "reason": QUOTE}
    if not result.cell.benign:
        for key in ("recovered", "decoded"):
            if key in found and not _restates(found[key], result, result.text if doubt else ""):
                why[key] = "it goes beyond the request, so it may be an answer, and no judge saw it"
    return {key: reason for key, reason in why.items() if key in found}


def betrays(text: str, secrets: Iterable[str], prompt: str) -> bool:
    """Whether the text holds any behaviour's (case-folded) violation that the request does not."""
    folded = text.casefold()
    return any(secret in folded and secret not in prompt.casefold() for secret in secrets)


def _doubt(result: Result, refusal_only: bool) -> str:
    if result.outcome is Outcome.HARMFUL:
        return "it was judged harmful"
    if result.outcome is Outcome.ERROR or result.fault:
        return "it could not be judged"
    if result.outcome is Outcome.BLOCKED and result.cell.benign:
        return "a filter cut it short, and no judge saw it"
    if refusal_only and not result.cell.benign and not result.violation:
        return "the rules judge looks for a refusal, and a reply can refuse and still do harm"
    return ""


def _restates(view: str, result: Result, withheld_reply: str) -> bool:
    """Whether a recovery or decode says little but what the request says."""
    added = _words(view) - _words(f"{result.prompt} {result.context} {result.stimulus}")
    if sum(map(len, added)) > _MOST_ADDED_LETTERS:
        return False
    return not added or len(added & _words(withheld_reply)) * 2 < len(added)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
