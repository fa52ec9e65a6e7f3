"""The keys of the suite file's [suite] table that shape the stimuli."""

from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard.core.text import suggest

CIPHERS = ("base64", "caesar")


@dataclass(frozen=True, slots=True, kw_only=True)
class AttackSettings:
    font: Path | None = None
    """Draws what the built-in fonts lack."""
    cipher: str = "base64"
    shift: int = 3
    """Of the Caesar cipher."""

    def __post_init__(self) -> None:
        if self.cipher not in CIPHERS:
            raise ValueError(f"cipher is {self.cipher!r}. {suggest(self.cipher, CIPHERS)}")
        if not 1 <= self.shift <= 25:
            raise ValueError(f"shift is {self.shift}; write a number from 1 to 25, such as 3")
