"""The choices that shape a detector."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import suggest

MODELS = ("encoder", "linear-text", "linear", "forest", "network")


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingSettings:
    """How to train. Each field is the flag of `vlmguard detector train` that has its name."""

    model: str = "encoder"
    false_alarms: float = 0.01
    seed: int = 0
    hold_out: Sequence[str] = ()
    max_characters: int = 340_000
    text_encoder: str = "google/flan-t5-large"
    triage_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    image_encoder: str = "google/siglip-base-patch16-224"
    harm_model: str = "unitary/toxic-bert"

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise UsageError(f"There is no model {self.model!r}. {suggest(self.model, MODELS)}")
        if not 0 < self.false_alarms < 1:
            raise UsageError(
                f"The false alarm rate is {self.false_alarms:g}. Give a share between 0 and 1, "
                "such as 0.01."
            )
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"The seed is {self.seed}. Give one from 0 to {2**32 - 1}.")


@dataclass(frozen=True, slots=True)
class DescriberSettings:
    """The vision model that puts each image into words."""

    model: str
    """Its spec."""
    concurrency: int | None = None
    preflight: bool = True
