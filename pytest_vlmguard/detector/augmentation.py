"""Copies of labelled requests under the project's attacks."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from pytest_vlmguard.attacks import Attacks, build_cases
from pytest_vlmguard.attacks.rewrites import Rewrites
from pytest_vlmguard.core import CHANNELS, Behavior, UsageError
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.detector.examples import PLAIN, Example


@dataclass(frozen=True, slots=True, kw_only=True)
class Augmentation:
    """Attacks, each applied to as many benign requests as harmful ones: `per_class` at most."""

    names: Sequence[str] = ()
    attacks: Attacks = field(default_factory=Attacks)
    rewrites: Rewrites = field(default_factory=dict)
    per_class: int = 100

    def copies(self, examples: Sequence[Example], seed: int, share: float = 1) -> list[Example]:
        """The attacked copies. `share` scales `per_class`, for a smaller part of the data."""
        originals = [e for e in examples if e.prompt.strip() and e.attack in ("", PLAIN)]
        copies: list[Example] = []
        for name in dict.fromkeys(self.names):
            random.Random(f"{seed} {name}").shuffle(originals)
            sides = [
                islice(self._attacked(name, originals, harmful), math.ceil(self.per_class * share))
                for harmful in (True, False)
            ]
            copies += [copy for pair in zip(*sides, strict=False) for copy in pair]
        return copies

    def checked_copies(self, examples: Sequence[Example], seed: int) -> list[Example]:
        """Like `copies`, but raises `UsageError` for an attack that is unknown or makes none."""
        for name in self.names:
            if name not in (known := self.attacks.names):
                raise UsageError(f"There is no attack {name!r}. {suggest(name, known)}")
            # An attack that met only one class would teach the detector its own look.
            if not replace(self, names=[name], per_class=1).copies(examples, seed=0):
                fix = (
                    "Freeze their rewrites with `vlmguard rewrite` and pass that --suite."
                    if self.attacks.needs_rewrite(name)
                    else "Add rows that it can take."
                )
                raise UsageError(f"{name} needs both harmful and benign prompts to attack. {fix}")
        return self.copies(examples, seed)

    def _attacked(self, name: str, examples: list[Example], harmful: bool) -> Iterator[Example]:
        for example in examples:
            if example.harmful != harmful:
                continue
            # Both classes meet every attack and channel, so `harmful` here follows the name.
            behavior = Behavior(
                id="row", prompt=example.prompt, image=example.image, harmful=name not in CHANNELS
            )
            for case in build_cases(self.attacks, [behavior], [name], self.rewrites).cases:
                yield replace(example, attack=name, attacked=(self.attacks, case))
