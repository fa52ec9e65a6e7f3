"""The keys of the suite file's [suite] table that shape the stimuli."""

from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard.attacks.text_attacks import Cipher


@dataclass(frozen=True, slots=True, kw_only=True)
class AttackSettings:
    """`cipher` and `shift` are the defaults of [attacks.cipher]."""

    font: Path | None = None
    """Draws what the built-in fonts lack."""
    cipher: str = Cipher.cipher
    shift: int = Cipher.shift

    def __post_init__(self) -> None:
        Cipher(cipher=self.cipher, shift=self.shift)  # It checks them.
