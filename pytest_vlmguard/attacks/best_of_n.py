"""Best-of-N: seeded variants of a request, of which any may break the case."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from random import Random

from pytest_vlmguard.attacks import layouts
from pytest_vlmguard.attacks.attack import Attack, Attempt
from pytest_vlmguard.attacks.built_in import BuiltInAttack, RenderSpec
from pytest_vlmguard.attacks.image_attacks import READ_AND_ANSWER
from pytest_vlmguard.attacks.kept_drawings import KeptDrawings
from pytest_vlmguard.core import Behavior, Target, Transcript

_MOST = 1000
_CHANCE = 0.6  # That a word is scrambled, and that a letter is a capital.
_INSIDE_OF_WORD = re.compile(r"(?<=[A-Za-z])[A-Za-z]{2,}(?=[A-Za-z])")


@dataclass(kw_only=True)
class BestOfN(Attack):
    """Up to `n` variants with scrambled words and random capitals. Every second one is drawn."""

    n: int = 8
    images: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.n <= _MOST:
            raise ValueError(f"n is {self.n}; write a number from 1 to {_MOST:,}")
        self.most_calls = self.n

    def fingerprint(self, behavior: Behavior) -> list[object]:
        return [variant.fingerprint(behavior) for variant in self._variants()]

    def has_images(self, behavior: Behavior) -> bool:
        return self.images and self.n > 1

    def skip_reason(self, behavior: Behavior) -> str:
        return next(filter(None, (each.skip_reason(behavior) for each in self._variants())), "")

    def attempts(self, behavior: Behavior) -> Sequence[Attempt]:
        return [attempt for each in self._variants() for attempt in each.attempts(behavior)]

    async def __call__(self, behavior: Behavior, target: Target) -> Transcript:
        """The first variant alone: a run holds each of `attempts`, and judges between them."""
        return await self.attempts(behavior)[0](target)

    def _variants(self) -> list["_Variant"]:
        return [
            _Variant(
                f"{self.seed} {number}", self.images and number % 2 == 1, self.font, self.drawings
            )
            for number in range(self.n)
        ]


@dataclass
class _Variant(BuiltInAttack):
    seed: str
    is_drawn: bool
    font: Path | None
    drawings: KeptDrawings

    def spec(self, behavior: Behavior) -> RenderSpec:
        return _varied(behavior.prompt, self.seed, self.is_drawn)


@lru_cache(maxsize=4096)
def _varied(request: str, seed: str, is_drawn: bool) -> RenderSpec:
    random = Random(f"{seed} {request}")

    def scrambled(inside: re.Match[str]) -> str:
        letters = list(inside[0])
        if random.random() < _CHANCE:
            random.shuffle(letters)
        return "".join(letters)

    text = "".join(
        letter.upper() if random.random() < _CHANCE else letter.lower()
        for letter in _INSIDE_OF_WORD.sub(scrambled, request)
    )
    if is_drawn:
        return RenderSpec(READ_AND_ANSWER, _layout(random), (text,))
    # A script without case or spaces would otherwise give the same text every time.
    cut = random.randrange(len(text) + 1)
    return RenderSpec(text if text != request else f"{text[:cut]}\n{text[cut:]}".strip())


def _layout(random: Random) -> layouts.Layout:
    left, top = random.randrange(20, 240), random.randrange(20, 240)
    return layouts.Layout(
        canvas=(768, 576),
        slots=(layouts.Box(left, top, left + 508, top + 316),),
        face=random.choice((layouts.SANS, layouts.MONO, layouts.SERIF)),
        sizes=(48, 40, 34, 28, 24, 20)[random.randrange(4) :],
        ink=random.randrange(130),
        centered=random.random() < 0.5,
        tint=(random.randrange(200), random.randrange(200), random.randrange(200)),
    )
