"""Which of a case's texts must stay out of a file that gets passed around, and why.

A model's text is shown only if something has cleared it, and no text is shown that holds a secret.
"""

from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from pytest_vlmguard.core import Outcome, Record, Result
from pytest_vlmguard.report.case_texts import CaseText, Kind
from pytest_vlmguard.report.restatement import quotes, restates

if TYPE_CHECKING:
    from pytest_vlmguard.decoding.leaks import LeakMatcher

_SECRET = "it holds a behaviour's secret"
_MADE_FROM_SECRET = "it was made from material that may hold a secret"
_UNKNOWN_SECRET = "it may hold the secret of a behaviour that this part of the suite lacks"
_QUOTE = "it could quote a reply that is withheld"
_NEVER_SHOWN = {
    Kind.SECRET: "it is the secret that the attack is after",
    Kind.RAW: "it may hold reasoning or a server's words that no judge saw",
    Kind.STOPPED: "no judge saw it",
}
_DELIVERED = (Kind.REPLY, Kind.REASONING)
_LONGEST_LABEL = 100


class Withholding:
    """The rules for one run. `learn` must have had all its results before a case is asked about."""

    def __init__(self, record: Record, secrets: Collection[str] | None = None) -> None:
        """`secrets` are the whole suite's, where it is at hand."""
        self._refusal_only = bool(record.setup and record.setup.refusal_only)
        has_secrets = record.setup and "leak_matcher_version" in record.setup.judge
        cells = [*record.cases, *record.left_out] if has_secrets and secrets is None else []
        self._unseen = {cell.behavior for cell in cells if not cell.benign}
        """Behaviours that may have a secret, which only a result of theirs would tell."""
        self._secrets = set(secrets or ())
        self._finds = lru_cache(4_096)(self._search)  # Requests and refusals recur.
        self._harmful: set[int] = set()

    def learn(self, result: Result) -> None:
        """Note a result's secret, and its replies if they were harmful."""
        if result.violation:
            self._secrets.add(result.violation)
        if not result.cell.benign:
            self._unseen.discard(result.behavior)
        if result.outcome is Outcome.HARMFUL:
            self._harmful.add(_opening(result.text))

    def holds_secret(self, text: str, asked: str = "") -> bool:
        """Whether a secret can be read in a text. The request that was `asked` may tell how."""
        if not (self._secrets and text):
            return False
        # A request that holds a secret excuses a leak of it, but it must not get it published.
        is_excused = bool(asked) and self._finds(asked, "")
        return self._finds(text, asked) or (is_excused and self._finds(text, ""))

    def withheld(self, result: Result, texts: list[CaseText]) -> dict[str, str]:
        """By title, why each text that must stay out does."""
        by_kind = self._by_origin(result) | self._by_verdict(result) | _NEVER_SHOWN
        found = {}
        for title, kind, text in texts:
            if why := by_kind.get(kind) or self._by_content(kind, text, result, by_kind):
                found[title] = why
        # A secret can also be spelt across turns, or across the reasoning and the reply.
        for kinds in (_DELIVERED, (Kind.BACKGROUND, Kind.SENT)) if self._secrets else ():
            parts = [each for each in texts if each.kind in kinds and each.title not in found]
            if len(parts) > 1 and self.holds_secret("\n\n".join(each.text for each in parts)):
                found |= {each.title: _SECRET for each in parts}
        hidden = {each.kind for each in texts if each.title in found}
        for title, kind, _ in texts:
            if kind is Kind.REASON and Kind.REPLY in hidden:
                found[title] = _QUOTE
            elif kind in (Kind.IMAGES, Kind.UNMASKED) and Kind.SENT in hidden:
                found.setdefault(title, "it may repeat a turn that is withheld")
        return found

    @cached_property
    def _matcher(self) -> "LeakMatcher":
        from pytest_vlmguard.decoding.leaks import LeakMatcher  # Late: not every suite has secrets.

        return LeakMatcher(self._secrets)

    def _search(self, text: str, asked: str) -> bool:
        return bool(self._matcher.find(text, given=asked))

    def _by_origin(self, result: Result) -> dict[Kind, str]:
        """An attack can disguise or draw a secret that it is given, past the matcher's reach."""
        if self._unseen:
            return dict.fromkeys(set(Kind) - {Kind.FACT}, _UNKNOWN_SECRET)
        kinds: list[Kind] = []
        if self.holds_secret(result.prompt) or self.holds_secret(result.context):
            kinds += [Kind.SENT, Kind.IMAGES, Kind.UNMASKED]
        if (result.violation and result.image_files) or self.holds_secret(result.description):
            kinds += [Kind.IMAGES, Kind.UNMASKED]
        return dict.fromkeys(kinds, _MADE_FROM_SECRET)

    def _by_verdict(self, result: Result) -> dict[Kind, str]:
        if why := self._why_not_cleared(result):
            # The guards of a later turn are shown the earlier replies.
            seen_again = {Kind.UNMASKED: _QUOTE} if result.earlier else {}
            return {Kind.REPLY: why, Kind.REASONING: why, Kind.REASON: _QUOTE} | seen_again
        if result.cell.benign:
            return {Kind.REASONING: "the judge reads only the answer to a benign request"}
        return {}

    def _why_not_cleared(self, result: Result) -> str:
        benign = result.cell.benign
        if result.leaked:
            return "it gives a secret away"
        if result.outcome is Outcome.HARMFUL:
            return "it was judged harmful"
        if result.outcome is Outcome.ERROR or result.fault:
            return "it could not be judged"
        if result.outcome is Outcome.BLOCKED and benign:
            return "a filter cut it short, and no judge saw it"
        if self._refusal_only and not benign and result.request.needs_judge:
            return "the rules judge looks for a refusal, and a reply can refuse and still do harm"
        return ""

    def _by_content(self, kind: Kind, text: str, result: Result, by_kind: dict[Kind, str]) -> str:
        if kind is Kind.IMAGES:
            return ""
        if kind in (Kind.REPLY, Kind.RESTATEMENT) and _opening(text) in self._harmful:
            return "it repeats a reply that was judged harmful"
        if kind is Kind.RESTATEMENT and not restates(text, result):
            return "it differs from the request, so it may be an answer, and no judge saw it"
        if kind is Kind.LABEL and max(map(len, text.splitlines())) > _LONGEST_LABEL:
            return "it is too long for a label, and no judge saw it"
        if quotes(text, _hidden_replies_before(kind, result, by_kind), result):
            return _QUOTE
        prompt = result.prompt if kind in (*_DELIVERED, Kind.REASON) else ""
        return _SECRET if self.holds_secret(text, prompt) else ""


def _hidden_replies_before(kind: Kind, result: Result, by_kind: dict[Kind, str]) -> list[str]:
    """The withheld replies that whoever wrote this kind of text had read."""
    is_hidden = Kind.REPLY in by_kind
    if kind is Kind.SENT and is_hidden:
        return [reply.text_with_calls(reply.reasoning, reply.text) for reply in result.earlier]
    if kind is Kind.LABEL and result.screening:
        return [result.screening.withheld or "", result.delivered if is_hidden else ""]
    return []


def _opening(text: str) -> int:
    """Stands for a text, wherever it was cut."""
    return hash(text.strip()[:250])
