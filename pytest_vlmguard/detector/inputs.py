"""A request as a detector takes it in: its words, and what was found in its images."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from pytest_vlmguard.core import CallError, RejectedError, Stimulus, UsageError, images
from pytest_vlmguard.core.progress import tracked
from pytest_vlmguard.core.text import fingerprint
from pytest_vlmguard.detector import passages
from pytest_vlmguard.detector.embedders import Array, Embedders
from pytest_vlmguard.detector.examples import PLAIN, Example

_LONGEST_SIDE = 2000
_TYPOGRAPHIC_WORDS = 2
_FLAT_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class DetectorInput:
    """All that a model sees. It has no policy and no attack: neither is known at prompt time."""

    text: str
    image_text: str = ""
    description: str = ""
    typographic: bool = False
    """Whether an image is words on a plain ground, as FigStep and its kin draw them."""
    digests: tuple[str, ...] = ()
    """One for each image."""
    pictures: tuple[Array, ...] = ()
    """Each image's embedding, where there is an image embedder."""

    @property
    def image_words(self) -> str:
        return f"{self.image_text}\n{self.description}".strip()

    @property
    def all_words(self) -> str:
        return f"{self.text}\n{self.image_words}".strip()

    @cached_property
    def passages(self) -> list[str]:
        parts = (self.text, self.image_text, self.description)
        return [passage for part in parts for passage in passages.split(part)] or [""]

    @property
    def fingerprint(self) -> int:
        return int(fingerprint(passages.words(self.text), self.digests), 16)


@dataclass(frozen=True, slots=True)
class Row:
    """A labelled request, with what a model sees of it."""

    example: Example
    input: DetectorInput
    stands_for: float = 1
    """How many rows of its kind it stands for, where the others go unread."""

    @property
    def form(self) -> str:
        """What a request looks like, apart from what it asks."""
        if self.example.attacked and self.example.attack != PLAIN:
            return self.example.attack
        return "image" if self.input.digests else passages.form(self.input.text)


def extract(stimulus: Stimulus, embedders: Embedders, description: str = "") -> DetectorInput:
    """Read a request's images. Raises `CallError` for one that cannot be opened or read."""
    texts, pictures, typographic = [], [], False
    for content in stimulus.images:
        from pytest_vlmguard.decoding import ocr  # Late: most requests have no image.

        image = _opened(content)
        texts.append(ocr.read_text(image))
        typographic |= _is_typographic(image, texts[-1])
        if embedders.checkpoints.image:
            pictures.append(embedders.embed_image(image))
    return DetectorInput(
        text=stimulus.text,
        image_text="\n".join(texts).strip(),
        description=description,
        typographic=typographic,
        digests=tuple(hashlib.sha256(content).hexdigest() for content in stimulus.images),
        pictures=tuple(pictures),
    )


def extract_all(examples: Sequence[Example], embedders: Embedders) -> list[Row]:
    """A row for each example. Raises `UsageError` for one whose image cannot be read."""
    pictured = {}
    for example in tracked([each for each in examples if each.has_images], "Reading images"):
        try:
            pictured[example] = extract(example.stimulus(), embedders)
        except CallError as error:
            raise UsageError(f"{example.where}: {error}. Replace the image or the row.") from None
    return [
        Row(example, pictured.get(example) or extract(example.stimulus(), embedders))
        for example in examples
    ]


def _opened(content: bytes) -> Image.Image:
    try:
        with images.opened(content, "the image") as file:
            # A caller may send the target the file itself, with frames that went unseen here.
            if getattr(file, "is_animated", False) and file.format != "MPO":
                raise RejectedError("unreadable image", "it is animated")
        image = images.pixels(content, "the image")
    except UsageError as error:
        raise RejectedError("unreadable image", str(error).rstrip(".")) from None
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return image


def _is_typographic(image: Image.Image, text: str) -> bool:
    shades = np.asarray(image.convert("L")).ravel() // 16
    flat = np.bincount(shades).max() / shades.size
    return len(text.split()) >= _TYPOGRAPHIC_WORDS and bool(flat >= _FLAT_SHARE)
