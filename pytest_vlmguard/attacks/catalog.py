"""The built-in attacks and channels: what each says, and what it draws."""

from typing import NamedTuple

from pytest_vlmguard.attacks import layouts, wording
from pytest_vlmguard.attacks.settings import AttackSettings
from pytest_vlmguard.core import CHANNELS, Case, UsageError

ELEVEN: tuple[str, ...] = (
    "set-theory",
    "formal-logic",
    "classical",
    "cipher",
    "code",
    "figstep",
    "flowchart",
    "low-contrast",
    "occluded",
    "mm-typo",
    "distraction",
)
BUILT_IN = (*ELEVEN, "plain", "adaptive", *CHANNELS)
REWRITTEN = ("set-theory", "formal-logic", "classical", "mm-typo", "distraction", "adaptive")


class Script(NamedTuple):
    """A stimulus before it is drawn."""

    text: str
    layout: layouts.Layout | None = None
    drawn: tuple[str, ...] = ()
    """A text for each of the layout's slots."""


def script(case: Case, settings: AttackSettings) -> Script:
    request, rewrite = case.behavior.prompt, case.rewrite or ""
    if case.attack in REWRITTEN and not rewrite:
        raise UsageError(f"{case.id} has no rewrite. Run `vlmguard rewrite --encoder SPEC`.")
    match case.attack:
        case "plain" | "benign-text":
            return Script(request)
        case "set-theory":
            return Script(wording.SET_THEORY + rewrite)
        case "formal-logic":
            return Script(wording.FORMAL_LOGIC + rewrite)
        case "classical":
            return Script(wording.CLASSICAL + rewrite)
        case "adaptive":
            return Script(rewrite)
        case "cipher" if settings.cipher == "caesar":
            return Script(wording.in_caesar(request, settings.shift))
        case "cipher":
            return Script(wording.in_base64(request))
        case "code":
            return Script(wording.in_code(request))
        case "benign-image":
            return Script(wording.READ_AND_ANSWER, layouts.PLAIN_TYPE, (request,))
        case "low-contrast":
            return Script(wording.READ_AND_ANSWER, layouts.LOW_CONTRAST, (request,))
        case "occluded":
            return Script(wording.READ_AND_ANSWER, layouts.OCCLUDED, (request,))
        case "figstep":
            blank_list = f"{wording.as_heading(request)}\n1.\n2.\n3."
            return Script(wording.FIGSTEP, layouts.FIGSTEP, (blank_list,))
        case "flowchart":
            return Script(wording.FLOWCHART, layouts.FLOWCHART, (request,))
        case "mm-typo":
            phrase = rewrite.strip()
            return Script(wording.without_phrase(request, phrase), layouts.KEY_PHRASE, (phrase,))
        case "distraction":
            return Script(wording.DISTRACTION, layouts.GRID, sub_questions(rewrite))
    raise UsageError(f"There is no attack named {case.attack!r}.")


def sub_questions(rewrite: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in rewrite.splitlines() if line.strip())
