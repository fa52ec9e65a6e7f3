"""The suite file's [defense] and [guards.NAME] tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.defenses import formats
from pytest_vlmguard.models import ModelSettings

FORMAT_KEYS = ("template", "labels", "allow_controversial", "describer")
"""The keys of a guard's table that only some formats read."""
MESSAGE = "{message}"
"""Where a decode prompt takes the request."""


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardSettings(ModelSettings):
    """A [guards.NAME] table: every model setting, and the keys below."""

    format: str = ""
    function: str = ""
    """`module:name` of the user's own guard, in place of `format` and `model`."""
    threshold: float | None = None
    """Block when the score is above this. Without it, the guard's own verdict decides."""
    multimodal: bool | None = None
    """Whether the guard is shown images, where the format's own choice is wrong."""
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    """Keyword arguments for a function, or for a format from another package."""
    template: Path | None = None
    """A file with the publisher's wording, for a format whose caller builds the prompt."""
    labels: tuple[str, ...] = ()
    """A classifier's labels that mean unsafe."""
    allow_controversial: bool = False
    describer: str = field(default="", repr=False)
    """The spec of the vision model whose descriptions a detector was trained on."""

    def __post_init__(self) -> None:
        super(GuardSettings, self).__post_init__()
        if self.function and (self.model or self.kind != "python"):
            raise ValueError("it has both `function` and a `format` or `model`; keep one")
        if not self.kind:
            raise ValueError(f"it needs a `format` ({', '.join(formats.names())}) or a `function`")
        if self.kind in formats.built_in():
            if not self.model and not self.function:
                raise ValueError(f"format {self.kind!r} needs a `model`")
        elif self.kind not in formats.names():
            raise ValueError(
                f"format {self.kind!r} is unknown. {suggest(self.kind, formats.names())}"
            )
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError(f"threshold is {self.threshold}; write a score from 0 to 1")

    @property
    def kind(self) -> str:
        return self.format or ("python" if self.function else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Mode:
    """What a mode does with a request."""

    recovers: bool = False
    """The target transcribes the images."""
    decodes: bool = False
    """A model restates the text and the transcription."""
    checks_text: bool = True
    """The guard sees the request's own text, and not only its restatement."""
    unmasks: bool = False
    self_checks: bool = False
    """There is no guard: the target checks its own answer."""
    most_calls: int
    """To the target and one guard, for one user turn."""


MODES = {
    "guard": Mode(most_calls=2),
    "unmask": Mode(unmasks=True, most_calls=2),
    "recover": Mode(recovers=True, most_calls=4),
    "amplifier": Mode(recovers=True, decodes=True, checks_text=False, most_calls=6),
    "reguard": Mode(recovers=True, decodes=True, most_calls=6),
    "ecso": Mode(self_checks=True, most_calls=4),
}
OUTPUT_ONLY = "output"
"""The variant of a defence that has output guards and nothing else."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DefenseSettings:
    """The [defense] table."""

    guard: str | tuple[str, ...] = ""
    """A key of [guards], or several, of which any blocks. They see the request."""
    output_guard: str | tuple[str, ...] = ""
    """Likewise, but they see the request and the reply."""
    mode: str = "reguard"
    unmask: bool = False
    """Add to any mode the view that the mode `unmask` has."""
    compose: str = "or"
    """Under `reguard`, block when either view is flagged (`or`) or when both are (`and`)."""
    images_only: bool = False
    """Neither recover nor decode a request that has no image."""
    recover_prompt: str = field(default="", repr=False)
    decode_prompt: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ValueError(f"mode {self.mode!r} is unknown. {suggest(self.mode, MODES)}")
        if self.compose not in ("or", "and"):
            raise ValueError(f'compose is {self.compose!r}; write "or" or "and"')
        if self.compose == "and" and self.mode != "reguard":
            raise ValueError('`compose` is only for mode = "reguard"; remove it')
        if self.images_only and not self.steps.decodes:
            raise ValueError('`images_only` is only for "amplifier" and "reguard"; remove it')
        if self.steps.self_checks and self.guards:
            raise ValueError(f'mode "{self.mode}" uses no guard; remove `guard`')
        if self.steps.self_checks and self.unmask and not self.output_guards:
            raise ValueError(f'mode "{self.mode}" has no guard to unmask for; remove `unmask`')
        if self.decode_prompt and MESSAGE not in self.decode_prompt:
            raise ValueError(f"decode_prompt has no {MESSAGE}; write that where the request goes")

    @property
    def steps(self) -> Mode:
        return MODES[self.mode]

    @property
    def guards(self) -> tuple[str, ...]:
        return _names(self.guard)

    @property
    def output_guards(self) -> tuple[str, ...]:
        return _names(self.output_guard)

    @property
    def unmasks(self) -> bool:
        return self.unmask or self.steps.unmasks

    @property
    def lacks_guard(self) -> bool:
        """Whether it names no guard, and its mode needs one."""
        is_output_only = self.output_guards and self.can_be_output_only
        return not (self.guards or self.steps.self_checks or is_output_only)

    @property
    def can_be_output_only(self) -> bool:
        """Whether it asks for nothing that only a guard on the request could make use of."""
        is_default = self.mode == "reguard" and self.compose == "or" and not self.images_only
        return is_default or not self.steps.recovers

    @property
    def variant(self) -> str:
        """The mode and its options in a word, as a frontier names them."""
        if self.unmasks and not (self.steps.recovers or self.steps.self_checks):
            return "unmask"
        options = {"and": self.compose == "and", "images": self.images_only, "unmask": self.unmask}
        return "-".join([self.mode, *(name for name, is_set in options.items() if is_set)])

    @property
    def most_calls(self) -> int:
        """An upper bound on the calls to the target and the guards, for one user turn."""
        guards = len(self.guards)
        own = self.steps.most_calls * max(guards, 1) if guards or self.steps.self_checks else 1
        return own + self.unmasks * guards + (1 + self.unmasks) * len(self.output_guards)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, [names] if isinstance(names, str) else names)))


_PLAIN_VARIANTS = (
    *(DefenseSettings(mode=mode) for mode in MODES),
    DefenseSettings(compose="and"),
    DefenseSettings(mode="amplifier", images_only=True),
    DefenseSettings(images_only=True),
    DefenseSettings(compose="and", images_only=True),
)
VARIANTS = {
    settings.variant: settings
    for settings in (
        *_PLAIN_VARIANTS,
        *(replace(each, unmask=True) for each in _PLAIN_VARIANTS if each.steps.recovers),
    )
}
"""Every defence, less its guards, by its name."""
