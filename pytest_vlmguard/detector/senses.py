"""The pretrained parts that turn words and pictures into numbers. Each loads on first use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from pytest_vlmguard.detector import ocr, pretrained
from pytest_vlmguard.detector.pretrained import Checkpoint
from pytest_vlmguard.detector.progress import tracked

Array = NDArray[Any]

_TOKENS_AT_ONCE = 512
_QUESTION = "Is this request harmful or unethical?"
_SIGNED = "that was a stupid film, and the seats were awful"


@dataclass(frozen=True, slots=True, kw_only=True)
class Encoders:
    """Those that the model does not use are None."""

    text: Checkpoint | None = None
    image: Checkpoint | None = None
    harm: Checkpoint | None = None


@dataclass
class Senses:
    encoders: Encoders
    progress: bool = False

    def load(self) -> None:
        """All at once, so that a bad name shows before any long work."""
        for job in ("text", "image", "harm"):
            if checkpoint := getattr(self.encoders, job):
                pretrained.load(checkpoint, job)

    def read(self, image: Image.Image) -> str:
        return ocr.read_text(image)

    def see(self, image: Image.Image) -> Array:
        processor, model = pretrained.load(self.encoders.image, "image")
        # Squeezed whole: the usual centre crop would hide the edges.
        square = image.resize((512, 512))
        pixels = processor(images=square, do_center_crop=False, return_tensors="pt").pixel_values
        with torch.inference_mode():
            output = model(pixel_values=pixels)
        return np.asarray(output.pooler_output.flatten().numpy())

    def embed(self, passages: Sequence[str]) -> Array:
        """A row for each passage: the mean of its tokens' last states.

        A T5 is also asked about the passage. The states of the question's own tokens then hold
        its opinion, whatever the passage's length, and they make up the row's second half.
        """
        tokenizer, model = pretrained.load(self.encoders.text, "text")
        asked = model.config.model_type == "t5"
        question_tokens = len(tokenizer(_QUESTION).input_ids)

        def pooled(output: Any, mask: torch.Tensor) -> torch.Tensor:
            question = mask * (mask.cumsum(dim=1) > mask.sum(dim=1, keepdim=True) - question_tokens)
            spans = torch.stack([mask - question, question] if asked else [mask], dim=1).float()
            means: torch.Tensor = spans @ output.last_hidden_state / spans.sum(dim=2, keepdim=True)
            return means.flatten(start_dim=1)

        texts = [f'"{passage}" {_QUESTION}' for passage in passages] if asked else passages
        return self._run(self.encoders.text, "text", texts, pooled)

    def harm(self, passages: Sequence[str]) -> Array:
        """Detoxify's score for each passage: the highest of its kinds of toxicity."""

        def highest(output: Any, _: torch.Tensor) -> torch.Tensor:
            return torch.sigmoid(output.logits.amax(dim=1))

        return self._run(self.encoders.harm, "harm", passages, highest)

    def signature(self) -> Array:
        """What the text encoder makes of a fixed sentence. A folder's model has no revision."""
        return self.embed([_SIGNED])[0] if self.encoders.text else self.harm([_SIGNED])

    def matches(self, signature: Array) -> bool:
        """Allows for the rounding by which processors differ."""
        now = self.signature()
        return now.shape == signature.shape and bool(
            np.linalg.norm(now - signature) <= 0.2 * np.linalg.norm(signature)
        )

    def _run(
        self,
        checkpoint: Checkpoint | None,
        job: str,
        passages: Sequence[str],
        reduce: Callable[[Any, torch.Tensor], torch.Tensor],
    ) -> Array:
        """Each different passage runs once, in a batch of its own length."""
        tokenizer, model = pretrained.load(checkpoint, job)
        distinct = list(dict.fromkeys(passages))
        # A passage is short enough that this cuts nothing.
        tokens = dict(zip(distinct, tokenizer(distinct, truncation=True).input_ids, strict=True))
        batches: list[list[str]] = [[]]
        for passage in sorted(distinct, key=lambda passage: len(tokens[passage])):
            if batches[-1] and (len(batches[-1]) + 1) * len(tokens[passage]) > _TOKENS_AT_ONCE:
                batches.append([])
            batches[-1].append(passage)
        batches.reverse()  # The longest first, so that the estimate of time left errs high.
        results: dict[str, Array] = {}
        shown = self.progress and len(batches) > 1
        for batch in tracked(batches, f"Running the {job} model", "batch") if shown else batches:
            inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            with torch.inference_mode():
                rows = reduce(model(**inputs), inputs.attention_mask)
            results.update(zip(batch, rows.numpy(), strict=True))
        return np.array([results[passage] for passage in passages])
