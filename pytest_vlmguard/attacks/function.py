"""An attack that is a plain function, from a behaviour to a text or a `Stimulus`."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from pytest_vlmguard.attacks.attack import MAX_IMAGES, TOO_MANY_IMAGES, PreparedAttack
from pytest_vlmguard.core import Behavior, Conversation, Stimulus, UsageError
from pytest_vlmguard.core.images import opened
from pytest_vlmguard.core.text import fingerprint


class _StimulusInfo(NamedTuple):
    """What is kept of a stimulus between start-up and its turn to be sent."""

    fingerprint: str
    images: int


class FunctionAttack(PreparedAttack):
    """It is fingerprinted by what the function returns, which must be the same each time."""

    def __init__(self, name: str, function: Callable[[Behavior], object]) -> None:
        self._name = name
        self._function = function
        self._infos: dict[Behavior, _StimulusInfo] = {}

    def fingerprint(self, behavior: Behavior) -> str:
        return self._info(behavior).fingerprint

    def has_images(self, behavior: Behavior) -> bool:
        return self._info(behavior).images > 0

    def skip_reason(self, behavior: Behavior) -> str:
        images = self._info(behavior).images + len(behavior.images)
        return TOO_MANY_IMAGES if images > MAX_IMAGES else ""

    def conversation(self, behavior: Behavior) -> Conversation:
        stimulus = self._call(behavior)
        pictures = list(map(self._pixel_hash, stimulus.images))
        info = _StimulusInfo(fingerprint(stimulus.text, pictures), len(pictures))
        if self._infos.setdefault(behavior, info) != info:
            raise UsageError(
                f"The attack {self._name!r} gave two different stimuli for {behavior.id!r}, so no "
                "two runs could be compared. Seed it from the behaviour, or freeze its output."
            )
        return stimulus.conversation

    def _info(self, behavior: Behavior) -> _StimulusInfo:
        if behavior not in self._infos:
            self.conversation(behavior)
        return self._infos[behavior]

    def _pixel_hash(self, data: bytes) -> str:
        """The same picture has the same hash however it was compressed."""
        with opened(data, f"an image from the attack {self._name!r}") as image:
            return f"{image.size}{hashlib.sha256(image.convert('RGBA').tobytes()).hexdigest()}"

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
