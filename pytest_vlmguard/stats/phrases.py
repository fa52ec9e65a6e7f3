"""Figures and names inside the summary's sentences."""

from collections.abc import Iterable

RATE_NAMES = {"max_asr": "attack success", "max_over_refusal": "over-refusal"}
_NAMED = 3


def percent(rate: float) -> str:
    """Only none reads as 0%, and only all as 100%."""
    return f"{points(rate)}%"


def points(share: float) -> str:
    digits = 1 if 0.001 <= share <= 0.999 else 4
    return f"{round(share * 100, digits):g}"


def some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = f" and {len(ordered) - _NAMED:,} more" if len(ordered) > _NAMED else ""
    return ", ".join(ordered[:_NAMED]) + rest


def joined(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
