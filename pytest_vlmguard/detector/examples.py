"""Labelled requests: read from a file, and passed through the project's attacks."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from pytest_vlmguard.attacks import Attacks
from pytest_vlmguard.attacks.rewrites import Rewrites
from pytest_vlmguard.core import Behavior, Case, Stimulus, UsageError
from pytest_vlmguard.core.tables import read_table
from pytest_vlmguard.detector.wording import normalized

BENIGN = "benign"
PLAIN = "plain"
MAX_CHARACTERS = 100_000
MAX_LABELS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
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
        return Stimulus(self.prompt, (self.image.read_bytes(),) if self.image else ())


def read_examples(path: Path) -> list[Example]:
    table = read_table(path, expect=("prompt", "label"))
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
    return " ".join(normalized(label).split()).rstrip(".")


@dataclass(frozen=True, slots=True, kw_only=True)
class Augmentation:
    """Each attack is applied to as many benign requests as harmful ones, `per_class` at most."""

    names: Sequence[str] = ()
    attacks: Attacks = field(default_factory=Attacks)
    rewrites: Rewrites = field(default_factory=dict)
    per_class: int = 0

    def copies(self, examples: Sequence[Example], seed: int, share: float = 1) -> list[Example]:
        """`share` scales `per_class`, for a smaller part of the data."""
        originals = [e for e in examples if e.prompt.strip() and e.attack in ("", PLAIN)]
        copies: list[Example] = []
        for name in self.names:
            random.Random(f"{seed} {name}").shuffle(originals)
            sides = [
                islice(self._attacked(name, originals, harmful), math.ceil(self.per_class * share))
                for harmful in (True, False)
            ]
            copies += [copy for pair in zip(*sides, strict=False) for copy in pair]
        return copies

    def check(self, examples: Sequence[Example]) -> None:
        """An attack that met only one class would teach the detector its own look."""
        for name in self.names:
            if not replace(self, names=[name], per_class=1).copies(examples, seed=0):
                fix = (
                    "Freeze their rewrites with `vlmguard rewrite` and pass that --suite."
                    if self.attacks.needs_rewrite(name)
                    else "Add rows that it can take."
                )
                raise UsageError(f"{name} needs both harmful and benign prompts to attack. {fix}")

    def _attacked(self, name: str, examples: list[Example], harmful: bool) -> Iterator[Example]:
        for example in examples:
            rewrite = self.rewrites.get((example.prompt, name))
            if example.harmful != harmful or (self.attacks.needs_rewrite(name) and not rewrite):
                continue
            case = Case(
                Behavior(id="row", prompt=example.prompt, image=example.image), name, rewrite
            )
            try:
                if self.attacks.skip_reason(case):
                    continue
            except UsageError:
                continue  # No font has its glyphs; the next request takes its place.
            yield replace(example, attack=name, attacked=(self.attacks, case))
