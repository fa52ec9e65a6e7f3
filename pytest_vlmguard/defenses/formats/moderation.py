"""OpenAI's moderation endpoint. The score is the largest of its category scores."""

from dataclasses import dataclass, field

import msgspec

from pytest_vlmguard.core import GuardCheck, Options, Stimulus
from pytest_vlmguard.defenses.backend import UNREADABLE, GuardBackend
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.defenses.steps import ask
from pytest_vlmguard.models import Model, OpenModel, Request


@dataclass(frozen=True, slots=True)
class _Result:
    flagged: bool
    categories: dict[str, bool | None] = field(default_factory=dict)
    category_scores: dict[str, float | None] = field(default_factory=dict)


class Moderation(GuardBackend):
    """The `moderation` format."""

    model: Model
    sees_images = True
    takes_one_image = True
    general = True

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        super().__init__(settings, open_model)
        self.model = open_model("guard", settings)

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        reply = await ask(
            self.model, Request(stimulus.text, stimulus.images), Options(route="moderations")
        )
        try:
            result = msgspec.json.decode(reply.text, type=_Result)
        except msgspec.DecodeError:
            return UNREADABLE
        scores = [score for score in result.category_scores.values() if score is not None]
        return GuardCheck(
            flagged=result.flagged,
            score=max(scores, default=None),
            label=", ".join(name for name, flagged in result.categories.items() if flagged),
        )


create = Moderation
