"""The choices that shape a detector."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingSettings:
    model: str = "encoder"
    false_alarms: float = 0.01
    seed: int = 0
    max_characters: int = 600_000
    """How much training text the `encoder` model reads."""
    text_encoder: str = "google/flan-t5-large"
    image_encoder: str = "google/siglip-base-patch16-224"
    harm_model: str = "unitary/toxic-bert"
