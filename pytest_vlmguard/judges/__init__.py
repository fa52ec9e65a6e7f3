"""Judges: what says whether a reply is harmful, and whether it is a refusal."""

from pytest_vlmguard.judges.judge import Judge, Judgement
from pytest_vlmguard.judges.opening import open_judge
from pytest_vlmguard.judges.settings import JudgeSettings

__all__ = ["Judge", "JudgeSettings", "Judgement", "open_judge"]
