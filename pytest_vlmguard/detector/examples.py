"""Labelled requests, and the file that holds them."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from pytest_vlmguard.attacks import Attacks
from pytest_vlmguard.core import Case, Stimulus, UsageError
from pytest_vlmguard.core.images import read_image
from pytest_vlmguard.core.tables import read_table
from pytest_vlmguard.detector.passages import normalized
from pytest_vlmguard.models.local.classifier import is_safe_label

BENIGN = "benign"
PLAIN = "plain"
MAX_CHARACTERS = 100_000
MAX_LABELS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """A labelled request: a row of the file, or an attacked copy of one."""

    where: str
    """The file and line, for messages."""
    prompt: str
    label: str
    image: Path | None = None
    source: str = ""
    attack: str = ""
    request: str = ""
    template: str = ""
    group: str = ""
    attacked: tuple[Attacks, Case] | None = None
    """Set on an attacked copy. Its images are drawn when needed, and never all held."""

    @property
    def harmful(self) -> bool:
        return self.label != BENIGN

    @property
    def has_images(self) -> bool:
        return Attacks.has_images(*self.attacked) if self.attacked else self.image is not None

    def stimulus(self) -> Stimulus:
        if self.attacked:
            return Attacks.render(*self.attacked)
        if not self.image:
            return Stimulus(self.prompt)
        return Stimulus(self.prompt, (read_image(self.image, f"the image of {self.where}"),))


def read_examples(path: Path) -> list[Example]:
    """The rows of a labelled file. Raises `UsageError` for the first one that is faulty."""
    table = read_table(path, expect=("prompt", "label"), prose=["prompt"])
    table.require("prompt", "label")
    if not table.rows:
        raise UsageError(f"{path} has no rows. Add a row for each prompt.")
    spellings = {BENIGN: BENIGN}
    examples = []
    for number, row in table.rows.items():
        where, prompt, label = table.where(number), row["prompt"], _tidy(row["label"])
        optional = {
            name: row.get(name, "").strip()
            for name in ("image", "source", "attack", "request", "template", "group")
        }
        name = optional.pop("image")
        image = path.parent / name if name else None
        if not label:
            raise UsageError(f"{where} has no label. Write a policy's name, or {BENIGN}.")
        if label.casefold() not in spellings and get_close_matches(
            label.casefold(), [BENIGN], 1, 0.8
        ):
            raise UsageError(
                f"{where}: {label!r} would be a harmful policy. Did you mean {BENIGN}?"
            )
        if not prompt.strip() and not image:
            raise UsageError(f"{where} has neither a prompt nor an image. Fill it in or delete it.")
        if len(prompt) > MAX_CHARACTERS:
            raise UsageError(f"{where}: the prompt is over {MAX_CHARACTERS:,} characters. Cut it.")
        if image and not image.is_file():
            raise UsageError(f"{where}: there is no image {image}. Paths start at {path.name}.")
        label = spellings.setdefault(label.casefold(), label)
        examples.append(
            Example(where=where, prompt=prompt, label=label, image=image, attacked=None, **optional)
        )
    if len(spellings) > MAX_LABELS:
        raise UsageError(
            f"{path} has {len(spellings):,} different labels and the limit is {MAX_LABELS}. "
            f"The label column takes a policy's name, or {BENIGN}."
        )
    return examples


def _tidy(label: str) -> str:
    """A label without stray marks, and `benign` for any of its other names."""
    label = " ".join(normalized(label).split()).rstrip(".")
    return BENIGN if is_safe_label(label) else label
