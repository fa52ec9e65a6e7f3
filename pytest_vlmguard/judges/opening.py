"""From a [judge] table to its judge."""

from pathlib import Path

from pytest_vlmguard.judges.function_judge import FunctionJudge
from pytest_vlmguard.judges.judge import Judge, NoJudge, RulesJudge
from pytest_vlmguard.judges.local import LocalJudge
from pytest_vlmguard.judges.model_judge import ModelJudge
from pytest_vlmguard.judges.settings import JudgeSettings
from pytest_vlmguard.models import OpenModel


def open_judge(settings: JudgeSettings, open_model: OpenModel, cache_folder: Path) -> Judge:
    """The judge that the settings name. It makes no call."""
    if settings.function:
        return FunctionJudge(settings)
    if settings.model == "rules":
        return RulesJudge()
    if settings.model == "local":
        return LocalJudge(cache_folder)
    return ModelJudge(settings, open_model, cache_folder) if settings.model else NoJudge()
