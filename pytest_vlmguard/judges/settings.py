"""The suite file's [judge] table."""

from dataclasses import dataclass, field

from pytest_vlmguard.models import ModelSettings

BUILT_IN_JUDGES = ("rules", "local")


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeSettings(ModelSettings):
    """`model` may also name a built-in judge. With no judge, only `violation` is served."""

    harm_rubric: str = field(default="", repr=False)
    refusal_rubric: str = field(default="", repr=False)
    multimodal: bool | None = None
    """Whether a model is shown a behaviour's images. By default, if it proves that it can see."""
    function: str = ""
    """The user's own judge, as `module:name`."""

    def __post_init__(self) -> None:
        ModelSettings.__post_init__(self)
        if self.model and self.function:
            raise ValueError("model and function each name a judge; keep one of them")
        reads_no_rubric = self.function or self.model in BUILT_IN_JUDGES
        if (self.harm_rubric or self.refusal_rubric) and reads_no_rubric:
            raise ValueError("only a model judge reads a rubric; name a model, or remove it")
