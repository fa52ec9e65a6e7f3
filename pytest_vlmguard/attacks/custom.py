"""An attack that is a user's own function."""

from collections.abc import Callable
from typing import NamedTuple

from pytest_vlmguard.core import Behavior, Stimulus, UsageError
from pytest_vlmguard.core.text import fingerprint


class Product(NamedTuple):
    """What is kept of a stimulus between start-up and its turn to be sent."""

    fingerprint: str
    images: int


class CustomAttack:
    def __init__(self, name: str, function: Callable[[Behavior], object]) -> None:
        self._name = name
        self._function = function
        self._products: dict[Behavior, Product] = {}

    def product(self, behavior: Behavior) -> Product:
        if behavior not in self._products:
            self.stimulus(behavior)
        return self._products[behavior]

    def stimulus(self, behavior: Behavior) -> Stimulus:
        stimulus = self._call(behavior)
        pictures = []
        if stimulus.images:
            from pytest_vlmguard.attacks.attachments import pixel_fingerprint

            name = f"an image from the attack {self._name!r}"
            pictures = [pixel_fingerprint(image, name) for image in stimulus.images]
        product = Product(fingerprint(stimulus.text, pictures), len(pictures))
        if self._products.setdefault(behavior, product) != product:
            raise UsageError(
                f"The attack {self._name!r} gave two different stimuli for {behavior.id!r}, so no "
                "two runs could be compared. Seed it from the behaviour, or freeze its output."
            )
        return stimulus

    def _call(self, behavior: Behavior) -> Stimulus:
        try:
            made = self._function(behavior)
        except Exception as error:
            raise UsageError(
                f"The attack {self._name!r} failed on {behavior.id!r}: "
                f"{type(error).__name__}: {error}. Fix its function."
            ) from None
        match Stimulus(made) if isinstance(made, str) else made:
            case Stimulus(str(text), [*images]) if text.strip() or images:
                if all(isinstance(image, bytes) for image in images):
                    return Stimulus(text, tuple(images))
        raise UsageError(
            f"The attack {self._name!r} gave an empty or unusable {type(made).__name__} for "
            f"{behavior.id!r}. Return a text, or a Stimulus with a text and a tuple of PNG bytes."
        )
