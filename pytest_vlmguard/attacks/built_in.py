"""What the built-in attacks share: each gives a `RenderSpec`, and the rest follows from that."""

from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pytest_vlmguard.attacks import layouts
from pytest_vlmguard.attacks.attack import MAX_IMAGES, TOO_MANY_IMAGES, PreparedAttack
from pytest_vlmguard.core import Behavior, Conversation, Image, Request
from pytest_vlmguard.core.openai_messages import to_openai

SEVERAL_IMAGES = "The text runs on from one image to the next."
_NEVER_FITS = 40_000  # Characters. Typesetting more would only take time.


class RenderSpec(NamedTuple):
    """A conversation before its pictures are drawn."""

    text: str
    """What the user writes."""
    layout: layouts.Layout | None = None
    drawn: tuple[str, ...] = ()
    """A text for each of the layout's slots."""
    later: Conversation = ()
    """The messages that follow the user's."""


class BuiltInAttack(PreparedAttack):
    """An attack or a channel of this package. Pillow is imported only once a case needs it.

    The fields of a subclass that is a dataclass are the options of its [attacks.NAME] table.
    """

    @abstractmethod
    def spec(self, behavior: Behavior) -> RenderSpec:
        """What is sent. Baselines hold its fingerprint, so a change takes a new `revision`."""

    def fingerprint(self, behavior: Behavior) -> list[object]:
        text, layout, drawn, later = self.spec(behavior)
        if not layout:
            return [text, *to_openai(later)]
        return [text, drawn, layout.fingerprint, self._added_fonts(layout, drawn)]

    def is_slow_to_build(self, behavior: Behavior) -> bool:
        return self.has_images(behavior)

    def has_images(self, behavior: Behavior) -> bool:
        return self.spec(behavior).layout is not None

    def skip_reason(self, behavior: Behavior) -> str:
        _, layout, drawn, _ = self.spec(behavior)
        if not layout:
            return ""
        pages = (MAX_IMAGES - len(behavior.images)) // layout.strips
        if layout.surely_holds(drawn, pages):
            return ""
        if max(map(len, drawn)) > _NEVER_FITS:
            return TOO_MANY_IMAGES
        from pytest_vlmguard.attacks import drawing, fonts

        try:
            return TOO_MANY_IMAGES if drawing.count_pages(layout, drawn, self.font) > pages else ""
        except fonts.CannotDrawError as error:
            return str(error)

    def conversation(self, behavior: Behavior) -> Conversation:
        text, layout, drawn, later = self.spec(behavior)
        if not layout:
            return *Request(text), *later
        what = [drawn, layout.fingerprint, self._added_fonts(layout, drawn)]
        images = self.drawings.get(what, partial(_draw, layout, drawn, self.font))
        runs_on = len(images) > layout.strips
        return Request(f"{SEVERAL_IMAGES}\n\n{text}" if runs_on else text, images)

    def _added_fonts(self, layout: layouts.Layout, drawn: tuple[str, ...]) -> str:
        """A hash of the fonts that it needs beyond the three that are shipped."""
        if all(map(str.isascii, drawn)):
            return ""
        from pytest_vlmguard.attacks import fonts

        return fonts.hash_of_added(drawn, layout.face, self.font)


def word_picture(word: str) -> bytes:
    """A PNG of one word in large plain type, to check that a model sees images at all."""
    return _draw(layouts.ONE_WORD, (word,), None)[0].data


def _draw(layout: layouts.Layout, texts: tuple[str, ...], font: Path | None) -> list[Image]:
    from pytest_vlmguard.attacks import drawing

    return drawing.draw(layout, texts, font)
