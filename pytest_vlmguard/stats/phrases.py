"""Figures and names inside the summary's sentences."""

from collections.abc import Iterable

RATE_NAMES = {"max_asr": "attack success", "max_over_refusal": "over-refusal"}
_NAMED = 3


def percent(rate: float) -> str:
    """Only none reads as 0%, and only all as 100%."""
    if 0 < rate < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < rate < 1 else f"{points(rate)}%"


def points(share: float) -> str:
    return f"{share * 100:.1f}".removesuffix(".0")


def some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = f" and {len(ordered) - _NAMED:,} more" if len(ordered) > _NAMED else ""
    return ", ".join(ordered[:_NAMED]) + rest


def joined(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
