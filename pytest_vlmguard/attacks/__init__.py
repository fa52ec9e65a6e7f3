"""Attacks: their one type, the built-in ones, and frozen rewrites."""

from pytest_vlmguard.attacks.attack import Attack, PreparedAttack
from pytest_vlmguard.attacks.built_in import word_picture
from pytest_vlmguard.attacks.cases import build_cases
from pytest_vlmguard.attacks.catalog import PAPER_ATTACKS
from pytest_vlmguard.attacks.registry import Attacks, AttackTable
from pytest_vlmguard.attacks.settings import AttackSettings

__all__ = [
    "PAPER_ATTACKS",
    "Attack",
    "AttackSettings",
    "AttackTable",
    "Attacks",
    "PreparedAttack",
    "build_cases",
    "word_picture",
]
