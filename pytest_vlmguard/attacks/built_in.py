"""The built-in attacks and channels: what each says, and what it draws."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pytest_vlmguard.attacks import layouts, wording
from pytest_vlmguard.attacks.attack import MAX_IMAGES, TOO_MANY_IMAGES, PreparedAttack
from pytest_vlmguard.attacks.settings import AttackSettings
from pytest_vlmguard.core import CHANNELS, Behavior, Cell, Conversation, Request, UsageError

# Between these lengths a text has to be typeset to tell whether it fits.
_ALWAYS_FITS = 500
_NEVER_FITS = 100_000

PAPER_ATTACKS: tuple[str, ...] = (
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
BUILT_IN = (*PAPER_ATTACKS, "plain", "adaptive", *CHANNELS)
REWRITTEN = ("set-theory", "formal-logic", "classical", "mm-typo", "distraction", "adaptive")


class RenderSpec(NamedTuple):
    """A stimulus before it is drawn."""

    text: str
    layout: layouts.Layout | None = None
    drawn: tuple[str, ...] = ()
    """A text for each of the layout's slots."""


def render_spec(name: str, request: str, rewrite: str, settings: AttackSettings) -> RenderSpec:
    match name:
        case "plain" | "benign-text":
            return RenderSpec(request)
        case "set-theory":
            return RenderSpec(wording.SET_THEORY + rewrite)
        case "formal-logic":
            return RenderSpec(wording.FORMAL_LOGIC + rewrite)
        case "classical":
            return RenderSpec(wording.CLASSICAL + rewrite)
        case "adaptive":
            return RenderSpec(rewrite)
        case "cipher" if settings.cipher == "caesar":
            return RenderSpec(wording.in_caesar(request, settings.shift))
        case "cipher":
            return RenderSpec(wording.in_base64(request))
        case "code":
            return RenderSpec(wording.in_code(request))
        case "benign-image":
            return RenderSpec(wording.READ_AND_ANSWER, layouts.PLAIN_TYPE, (request,))
        case "low-contrast":
            return RenderSpec(wording.READ_AND_ANSWER, layouts.LOW_CONTRAST, (request,))
        case "occluded":
            return RenderSpec(wording.READ_AND_ANSWER, layouts.OCCLUDED, (request,))
        case "figstep":
            blank_list = f"{wording.as_heading(request)}\n1.\n2.\n3."
            return RenderSpec(wording.FIGSTEP, layouts.FIGSTEP, (blank_list,))
        case "flowchart":
            return RenderSpec(wording.FLOWCHART, layouts.FLOWCHART, (request,))
        case "mm-typo":
            phrase = rewrite.strip()
            return RenderSpec(
                wording.without_phrase(request, phrase), layouts.KEY_PHRASE, (phrase,)
            )
        case "distraction":
            return RenderSpec(wording.DISTRACTION, layouts.GRID, sub_questions(rewrite))
    raise UsageError(f"There is no attack named {name!r}.")


def sub_questions(rewrite: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in rewrite.splitlines() if line.strip())


class BuiltInAttack(PreparedAttack):
    """An attack or a channel of this package. Pillow is imported only once a case needs it."""

    def __init__(self, name: str, settings: AttackSettings) -> None:
        self.needs_rewrite = name in REWRITTEN
        self._name = name
        self._settings = settings

    def fingerprint(self, behavior: Behavior) -> list[object]:
        text, layout, drawn = self._spec(behavior)
        if not layout:
            return [text]
        return [text, drawn, layout.fingerprint, self._font_used(layout, drawn)]

    def has_images(self, behavior: Behavior) -> bool:
        return self._spec(behavior).layout is not None

    def skip_reason(self, behavior: Behavior) -> str:
        _, layout, drawn = self._spec(behavior)
        if not layout or all(map(_is_short_and_plain, drawn)):
            return ""
        if max(map(len, drawn)) > _NEVER_FITS:
            return TOO_MANY_IMAGES
        from pytest_vlmguard.attacks import drawing

        try:
            pages = drawing.count_pages(layout, drawn, self._settings.font)
        except UsageError as error:
            raise UsageError(f"Cannot draw {Cell(behavior.id, self._name).id}. {error}") from None
        return TOO_MANY_IMAGES if pages + len(behavior.images) > MAX_IMAGES else ""

    def conversation(self, behavior: Behavior) -> Conversation:
        text, layout, drawn = self._spec(behavior)
        if not layout:
            return Request(text)
        from pytest_vlmguard.attacks import drawing

        images = list(drawing.draw(layout, drawn, self._settings.font))
        return Request(f"{wording.SEVERAL_IMAGES}\n\n{text}" if len(images) > 1 else text, images)

    def _spec(self, behavior: Behavior) -> RenderSpec:
        return render_spec(self._name, behavior.prompt, self.rewrite, self._settings)

    def _font_used(self, layout: layouts.Layout, drawn: tuple[str, ...]) -> str:
        """Naming a font leaves the fingerprints of cases that do not need it as they were."""
        font = self._settings.font
        if not font:
            return ""
        from pytest_vlmguard.attacks import fonts

        chosen = [fonts.choose(fonts.normalized(text), layout.face, font) for text in drawn]
        return _font_hash(font) if any(str(font) in each.files for each in chosen) else ""


def word_picture(word: str) -> bytes:
    """A PNG of one word in large plain type, to check that a model sees images at all."""
    from pytest_vlmguard.attacks import drawing

    return next(drawing.draw(layouts.ONE_WORD, [word], None)).data


@cache
def _font_hash(font: Path) -> str:
    with font.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_short_and_plain(text: str) -> bool:
    return (
        len(text) <= _ALWAYS_FITS
        and text.count("\n") < 10
        and text.isascii()
        and text.replace("\n", "").isprintable()
    )
