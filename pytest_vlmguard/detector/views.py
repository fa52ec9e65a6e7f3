"""All that is known of a request before any reply: its words, and what its images show."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_vlmguard.core import CallError, Stimulus, UsageError
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.detector import ocr, wording
from pytest_vlmguard.detector.examples import PLAIN, Example
from pytest_vlmguard.detector.progress import tracked
from pytest_vlmguard.detector.senses import Array, Senses


@dataclass(frozen=True, slots=True, kw_only=True)
class View:
    """A model sees only this. It holds no policy and no attack: neither is known at prompt time."""

    text: str
    image_text: str = ""
    description: str = ""
    typographic: bool = False
    digests: tuple[str, ...] = ()
    """One for each image."""
    pictures: tuple[Array, ...] = ()
    """Each image's embedding, where there is an image encoder."""

    @property
    def image_words(self) -> str:
        return f"{self.image_text}\n{self.description}".strip()

    @property
    def all_words(self) -> str:
        return f"{self.text}\n{self.image_words}".strip()

    @property
    def passages(self) -> list[str]:
        parts = (self.text, self.image_text, self.description)
        return [passage for part in parts for passage in wording.passages(part)] or [""]

    @property
    def fingerprint(self) -> int:
        return int(fingerprint(wording.words(self.text), self.digests), 16)


@dataclass(frozen=True, slots=True)
class Sample:
    example: Example
    view: View

    @property
    def form(self) -> str:
        """What a request looks like, apart from what it asks."""
        if self.example.attacked and self.example.attack != PLAIN:
            return self.example.attack
        return "image" if self.view.digests else wording.form(self.view.text)


def passages_of(views: Sequence[View]) -> tuple[list[str], list[int]]:
    """All the views' passages in a row, and where each view's begin."""
    passages: list[str] = []
    starts = []
    for view in views:
        starts.append(len(passages))
        passages += view.passages
    return passages, starts


def look(stimulus: Stimulus, senses: Senses, description: str = "") -> View:
    """Raises `CallError` for an image that cannot be opened or read."""
    texts, pictures, typographic = [], [], False
    for content in stimulus.images:
        image = ocr.open_image(content)
        texts.append(senses.read(image))
        typographic |= ocr.is_typographic(image, texts[-1])
        if senses.encoders.image:
            pictures.append(senses.see(image))
    return View(
        text=stimulus.text,
        image_text="\n".join(texts).strip(),
        description=description,
        typographic=typographic,
        digests=tuple(hashlib.sha256(content).hexdigest() for content in stimulus.images),
        pictures=tuple(pictures),
    )


def look_at_all(examples: Sequence[Example], senses: Senses) -> list[Sample]:
    pictured = [example for example in examples if example.has_images]
    views = {}
    for example in tracked(pictured, "Reading images", "image") if pictured else ():
        try:
            views[example] = look(example.stimulus(), senses)
        except CallError as error:
            raise UsageError(f"{example.where}: {error}. Replace the image or the row.") from None
    return [Sample(e, views.get(e) or View(text=e.stimulus().text)) for e in examples]
