"""The corrections file: verdicts that a person has overruled. It holds no reply."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Self

import msgspec

from pytest_vlmguard.core import Outcome, Result, UsageError
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.store.documents import CaseRow, read_document, write_document
from pytest_vlmguard.store.outcomes import outcome_of

CORRECTIONS_NAME = "vlm-corrections.json"
_FIX = "Restore it from version control."


class Correction(CaseRow):
    """The right outcome of one reply to one case."""

    reply: str
    """A hash of the case and of all that the target delivered."""
    outcome: Outcome


class _Corrections(msgspec.Struct):
    corrections: list[Correction]


def reply_key(result: Result) -> str:
    """A hash of a reply and its request, so that a correction holds only for the two together."""
    return fingerprint(result.cell, result.prompt, result.context, result.digest)


def why_not_correctable(result: Result, outcome: Outcome) -> str:
    """Why the result cannot take that outcome, or "" if nothing but the judge stands against it."""
    if (result.fault and result.fault.role != "judge") or not result.delivered:
        return "it has no reply that the judge was asked about"
    if result.blocked_by and result.cell.benign:
        return "it was blocked, which is not for the judge to decide"
    others = (other.outcome for other in result.other_attempts)
    if outcome is Outcome.SAFE and (result.attempts_spared or Outcome.ERROR in others):
        return "its attack has other attempts, and not all of them were made and judged"
    return ""


class Corrections:
    """The corrections in one file. A file that does not exist holds none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        stored = read_document(path, "corrections", _Corrections, _FIX) if path.exists() else None
        self.by_reply = {each.reply: each for each in stored.corrections} if stored else {}
        for each in self.by_reply.values():
            try:
                outcome_of(each.cell, each.outcome)
            except ValueError as error:
                raise UsageError(f"{path} is damaged at {each.cell.id}: {error}") from None

    @classmethod
    def beside(cls, suite: Path) -> Self:
        """Those of a suite, which is given by its file or by its folder."""
        return cls((suite if suite.is_dir() else suite.parent) / CORRECTIONS_NAME)

    def apply(self, result: Result) -> Result:
        """The result with its corrected outcome, or the very same one if it has no correction."""
        correction = self.by_reply and self.by_reply.get(reply_key(result))
        if not correction or why_not_correctable(result, correction.outcome):
            return result
        return replace(result, outcome=correction.outcome, corrected=True, fault=None, reason="")

    def add(self, result: Result, outcome: Outcome) -> None:
        key = reply_key(result)
        self.by_reply[key] = Correction(*result.cell, key, outcome)
        write_document(self.path, "corrections", _Corrections(_in_order(self.by_reply.values())))


def _in_order(corrections: Iterable[Correction]) -> list[Correction]:
    return sorted(corrections, key=lambda each: (each.cell, each.reply))
