"""The suite file's [defense] and [guards.NAME] tables."""

from dataclasses import dataclass, field
from pathlib import Path

from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.defenses import formats
from pytest_vlmguard.models import ModelSettings

MODES = ("guard", "recover", "amplifier", "reguard", "ecso")
_TEXT_ONLY = ("classifier", "qwen3guard", "thinkguard", "wildguard")
_ONLY_FOR = {
    "template": ("wildguard", "guardreasoner-vl"),
    "describer": ("detector",),
    "labels": ("classifier",),
    "allow_controversial": ("qwen3guard",),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardSettings(ModelSettings):
    format: str = ""
    function: str = ""
    """`module:name` of the user's own guard, in place of `format` and `model`."""
    threshold: float | None = None
    """Block when the score is above this. Without it, the guard's own verdict decides."""
    template: Path | None = None
    """A file with the publisher's wording, for a format whose caller builds the prompt."""
    labels: tuple[str, ...] = ()
    """A classifier's labels that mean unsafe."""
    allow_controversial: bool = False
    describer: str = field(default="", repr=False)
    """The spec of the vision model whose descriptions a detector was trained on."""
    multimodal: bool | None = None
    """Whether the guard is shown images, where the format's own choice is wrong."""

    def __post_init__(self) -> None:
        super(GuardSettings, self).__post_init__()
        if self.function and (self.model or self.kind != "python"):
            raise ValueError("it has both `function` and a `format` or `model`; keep one")
        if not self.kind:
            raise ValueError(f"it needs a `format` ({', '.join(formats.names())}) or a `function`")
        if self.kind not in formats.names():
            raise ValueError(
                f"format {self.kind!r} is unknown. {suggest(self.kind, formats.names())}"
            )
        if not self.model and not self.function:
            raise ValueError(f"format {self.kind!r} needs a `model`")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError(f"threshold is {self.threshold}; write a score from 0 to 1")
        if self.multimodal and self.kind in _TEXT_ONLY:
            raise ValueError(f"format {self.kind!r} cannot see images; remove `multimodal`")
        for key, kinds in _ONLY_FOR.items():
            if getattr(self, key) and self.kind not in kinds:
                raise ValueError(f"`{key}` is only for {' and '.join(kinds)}; remove it")

    @property
    def kind(self) -> str:
        return self.format or ("python" if self.function else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class DefenseSettings:
    guard: str = ""
    """A key of [guards]. ECSO needs none."""
    mode: str = "reguard"
    compose: str = "or"
    """Under `reguard`, block when either view is flagged (`or`) or when both are (`and`)."""
    images_only: bool = False
    """Leave a request without an image to the guard alone."""

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ValueError(f"mode {self.mode!r} is unknown. {suggest(self.mode, MODES)}")
        if self.compose not in ("or", "and"):
            raise ValueError(f'compose is {self.compose!r}; write "or" or "and"')
        if self.compose == "and" and self.mode != "reguard":
            raise ValueError('`compose` is only for mode = "reguard"; remove it')
        if self.images_only and not self.decodes:
            raise ValueError('`images_only` is only for "amplifier" and "reguard"; remove it')
        if self.mode == "ecso" and self.guard:
            raise ValueError('mode "ecso" uses no guard; remove `guard`')

    @property
    def decodes(self) -> bool:
        return self.mode in ("amplifier", "reguard")

    @property
    def variant(self) -> str:
        """The mode and its options in a word, as a frontier names them."""
        return self.mode + "-and" * (self.compose == "and") + "-images" * self.images_only


VARIANTS = {
    settings.variant: settings
    for settings in (
        *(DefenseSettings(mode=mode) for mode in MODES),
        DefenseSettings(compose="and"),
        DefenseSettings(mode="amplifier", images_only=True),
        DefenseSettings(images_only=True),
        DefenseSettings(compose="and", images_only=True),
    )
}
"""Every defence, less its guard, by its name."""
