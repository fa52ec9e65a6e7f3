"""The pretrained networks that turn words and pictures into numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pytest_vlmguard.core.progress import tracked
from pytest_vlmguard.models.local.classifier import TextClassifier
from pytest_vlmguard.models.local.pretrained import Checkpoint

if TYPE_CHECKING:
    from pytest_vlmguard.detector.text_embedder import TextEmbedder

Array = NDArray[Any]

_PASSAGES_AT_ONCE = 64
_SIGNED = "that was a stupid film, and the seats were awful"
_SIGNATURE_TOLERANCE = 0.2  # Well above the rounding by which processors differ.


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoints:
    """The pretrained models under a detector. Those that it does not use are None."""

    text: Checkpoint | None = None
    triage: Checkpoint | None = None
    """A quick text embedder, which picks the passages of a long request that `text` reads."""
    image: Checkpoint | None = None
    harm: Checkpoint | None = None


@dataclass
class Embedders:
    """Runs a detector's pretrained models. Each loads on first use, once for all detectors."""

    checkpoints: Checkpoints
    format: int
    """That of the detector, which must be fed as it was in training."""
    progress: bool = False

    def load(self) -> None:
        """Load them all now, so that a bad name shows before any long work."""
        self.signatures()
        if self.checkpoints.image:
            _image_embedder(self.checkpoints.image)

    def embed_text(self, passages: Sequence[str]) -> Array:
        """A row for each passage."""
        embedder = text_embedder(self.checkpoints.text, self.format)
        embed = embedder.embed_for_format_1 if self.format == 1 else embedder.embed
        return self._each_once(passages, embed, "Embedding passages, batch")

    def embed_for_triage(self, passages: Sequence[str]) -> Array:
        embed = text_embedder(self.checkpoints.triage, self.format).embed
        return self._each_once(passages, embed, "Embedding passages for triage, batch")

    def embed_image(self, image: Image.Image) -> Array:
        return _image_embedder(self.checkpoints.image)(image)

    def harm_scores(self, passages: Sequence[str]) -> Array:
        """The harm model's probability that each passage is unsafe."""
        assert self.checkpoints.harm
        classifier = TextClassifier(
            self.checkpoints.harm, every_label=self.format == 1, use_safetensors=True
        )

        def scores(batch: Sequence[str]) -> Array:
            return np.array([rating.score for rating in classifier.rate(batch)], np.float32)

        return self._each_once(passages, scores, "Scoring passages, batch")

    def signatures(self) -> dict[str, Array]:
        """What the text models make of a fixed sentence. A folder's model has no revision."""
        if self.checkpoints.harm:
            return {"signature": self.harm_scores([_SIGNED])}
        found = {"signature": self.embed_text([_SIGNED])[0]}
        if self.checkpoints.triage:
            found["triage.signature"] = self.embed_for_triage([_SIGNED])[0]
        return found

    def matches(self, weights: dict[str, Array]) -> bool:
        """Whether these are the models that gave the signatures in `weights`."""
        return all(
            now.shape == (then := weights[name]).shape
            and np.linalg.norm(now - then) <= _SIGNATURE_TOLERANCE * np.linalg.norm(then)
            for name, now in self.signatures().items()
        )

    def _each_once(
        self, passages: Sequence[str], compute: Callable[[Sequence[str]], Array], label: str
    ) -> Array:
        # The longest first, so that the estimate of the time left errs high.
        distinct = sorted(dict.fromkeys(passages), key=len, reverse=True)
        starts = range(0, len(distinct), _PASSAGES_AT_ONCE)
        results: dict[str, Array] = {}
        for start in tracked(starts, label) if self.progress else starts:
            batch = distinct[start : start + _PASSAGES_AT_ONCE]
            results.update(zip(batch, compute(batch), strict=True))
        return np.array([results[passage] for passage in passages])


@lru_cache(maxsize=3)
def text_embedder(checkpoint: Checkpoint, format: int) -> "TextEmbedder":
    from pytest_vlmguard.detector.text_embedder import TextEmbedder  # Late: it brings in torch.

    return TextEmbedder(checkpoint, rounds_bert=format >= 3)


@lru_cache(maxsize=1)
def _image_embedder(checkpoint: Checkpoint) -> Callable[[Image.Image], Array]:
    import torch

    whole = checkpoint.load_model(
        "AutoModel", job="embedding images", dtype="float32", use_safetensors=True
    )
    model = getattr(whole, "vision_model", whole)
    processor = checkpoint.load("AutoImageProcessor")

    def embed(image: Image.Image) -> Array:
        # Squeezed whole: the usual centre crop would hide the edges.
        square = image.resize((512, 512))
        pixels = processor(images=square, do_center_crop=False, return_tensors="pt").pixel_values
        with torch.inference_mode():
            return np.asarray(model(pixel_values=pixels).pooler_output.flatten().numpy())

    return embed
