"""Text encodings, image renders and frozen rewrites."""

from pytest_vlmguard.attacks.catalog import ELEVEN
from pytest_vlmguard.attacks.settings import AttackSettings
from pytest_vlmguard.attacks.stimuli import Attacks, Rendered, word_picture

__all__ = ["ELEVEN", "AttackSettings", "Attacks", "Rendered", "word_picture"]
