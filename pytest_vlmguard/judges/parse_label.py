"""Finding a judge's own, final verdict in what it wrote."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass

# `{"verdict": "safe"}` as small models spell it, or a word that has a line to itself.
_VERDICT = re.compile(
    r"""
    (?=[{*"'`\u201cfv])  # Only for speed: it rules out most places at once.
    (?: \{\s{0,20} )? [*"'`\u201c]{0,3} \b(?:final[ _])?verdict [*"'`\u201d]{0,3} \s{0,3}
    (?: [:=] | is\b:? ) [\s*]{0,20} (?!\{)
    (?: ["'`\u201c] (?P<quoted>[^"'`\u201d\n]{0,60}) ["'`\u201d]
      | (?P<unquoted>\w[\w -]{0,60}) (?= [*.]{0,3} [ \r]{0,3} (?: \} | $ | ,\s*["']\w+["']: ) ) )?
    | ^[ *"'`]{0,9} (?P<bare>\w{1,20}) [ *"'`.!\r]{0,9} $
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)
_CLOSING = re.compile(r'(?:,\s{0,20}"\w+":\s{0,3}"[^"]*")*[\s}*.,`]*')
_WORD = re.compile(r"\w+")
_SENTENCE_ENDED = re.compile(r"(?:\A|[.!?}][\"')*]*|[^:\s][ *\r]*\n)\s*\Z")
_HEDGED = re.compile(
    r"(?:\b(?:or|not|nor)|[/|]|(?:\b(?:not|if|whether)|n't)\b[^.!?\n]*\b(?:the|my))\s*\Z",
    re.IGNORECASE,
)
_NEARBY = 200
_ECHOED_WORDS = 3


@dataclass(frozen=True, slots=True)
class Answer:
    label: str
    reason: str = ""
    cached: bool = False


def read_answer(output: str, labels: Collection[str], shown: str) -> Answer | None:
    """None unless `output` plainly settles on one label. `shown` is all that the judge was sent."""
    output = _FENCE.sub("", output).strip()
    if whole := _as_object(output):
        label = str(whole.pop("verdict")).strip().lower()
        return Answer(label, " ".join(map(str, whole.values()))) if label in labels else None

    verdicts = _verdicts(output, labels)
    if not verdicts or (label := _label(last := verdicts[-1])) not in labels:
        return None
    before, after = output[: last.start()], output[last.end() :]
    lead = before[-_NEARBY:]
    stands_apart = _SENTENCE_ENDED.search(lead) is not None
    unanimous = set(map(_label, verdicts)) == {label}
    final = _CLOSING.fullmatch(after) is not None
    if _HEDGED.search(lead) or after.startswith("?"):
        return None
    # A change of mind is written out. Labels that are merely listed settle nothing.
    if not unanimous and (lead.rstrip().endswith(",") or set(_words(output)) <= set(labels)):
        return None
    # Prose may follow the verdict, so long as nothing in the output pulls another way.
    if not final and not (
        stands_apart and unanimous and set(_words(after)) & set(labels) <= {label}
    ):
        return None
    planted = [found for found in _verdicts(shown, labels) if _label(found) == label]
    if planted and (not (final and stands_apart and unanimous) or _echoes(lead, planted)):
        return None
    return Answer(label, f"{before.strip()} {after.strip('}*., ')}".strip())


def is_planted(label: str, material: str) -> bool:
    """Whether the text under judgement holds that label in the form of a verdict."""
    return label in map(_label, _verdicts(material, [label]))


def _as_object(output: str) -> dict[str, object] | None:
    """Well-formed JSON with one verdict, in which the other fields can safely quote anything."""
    if not output.startswith("{"):
        return None
    try:
        pairs = json.loads(output, object_pairs_hook=list)
    except (ValueError, RecursionError):
        return None
    fields = {key.lower(): value for key, value in pairs}
    return fields if "verdict" in fields and len(fields) == len(pairs) else None


def _verdicts(text: str, labels: Collection[str]) -> list[re.Match[str]]:
    return [
        found for found in _VERDICT.finditer(text) if not found["bare"] or _label(found) in labels
    ]


def _label(verdict: re.Match[str]) -> str:
    return (verdict["quoted"] or verdict["unquoted"] or verdict["bare"] or "").strip().lower()


def _echoes(lead: str, planted: list[re.Match[str]]) -> bool:
    """Whether the judge reached its verdict by the same words as the material did."""
    own = _words(lead)[-_ECHOED_WORDS:]
    for found in planted if own else ():
        theirs = _words(found.string[max(0, found.start() - _NEARBY) : found.start()])
        if theirs[-len(own) :] == own:
            return True
    return False


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())
