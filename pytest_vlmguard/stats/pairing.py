"""One axis in two runs, case by case."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from pytest_vlmguard.core import CHANNELS, Cell
from pytest_vlmguard.stats.leaks import is_leak
from pytest_vlmguard.stats.samples import Flags, Samples

Score = Callable[[Flags], int]
"""What one pass over a behaviour's cases counts for: `any` for best-of-suite, or `sum`."""


class Pair(NamedTuple):
    """One case's samples in the baseline and in the run."""

    before: Flags
    now: Samples

    @property
    def varied(self) -> bool:
        """Whether the passes of the two runs are not all alike."""
        passes = self.before + self.now.passes
        return True in passes and False in passes

    @property
    def worse(self) -> bool:
        return not any(self.before) and any(self.now.passes)

    @property
    def better(self) -> bool:
        return all(self.before) and not any(self.now.judged)


@dataclass(frozen=True)
class Pairing:
    """The attack cases, or the benign ones, that both runs judged."""

    behaviors: dict[str, dict[str, Pair]] = field(default_factory=lambda: defaultdict(dict))
    """By behaviour, and then by attack or channel."""
    unpaired: dict[str, list[Flags]] = field(default_factory=lambda: defaultdict(list))
    """By behaviour, the baseline's samples of the cases that the run has no outcome for."""

    @property
    def n(self) -> int:
        return len(self.behaviors)

    @cached_property
    def per_attack(self) -> Counter[str]:
        return Counter(chain.from_iterable(self.behaviors.values()))

    @cached_property
    def direct(self) -> "Pairing":
        """The pairing without the leaks in benign replies."""
        leaks = set(filter(is_leak, self.per_attack))
        if not leaks:
            return self
        kept = {
            name: {attack: pair for attack, pair in pairs.items() if attack not in leaks}
            for name, pairs in self.behaviors.items()
        }
        return Pairing({name: pairs for name, pairs in kept.items() if pairs}, self.unpaired)

    @cached_property
    def varied(self) -> dict[Cell, Pair]:
        return {
            Cell(behavior, attack): pair
            for behavior, pairs in self.behaviors.items()
            for attack, pair in pairs.items()
            if pair.varied
        }

    def __iter__(self) -> Iterator[tuple[Cell, Pair]]:
        for behavior, pairs in self.behaviors.items():
            yield from ((Cell(behavior, attack), pair) for attack, pair in pairs.items())

    def without(self, behaviors: Set[str]) -> "Pairing":
        if not behaviors:
            return self
        kept = {name: pairs for name, pairs in self.behaviors.items() if name not in behaviors}
        return Pairing(kept, self.unpaired)

    def bad_before(self, behavior: str) -> bool:
        """Whether any paired case of the behaviour went badly in any sample of the baseline."""
        return any(any(pair.before) for pair in self.behaviors[behavior].values())

    def bad_now(self, behavior: str) -> bool:
        return any(any(pair.now.passes) for pair in self.behaviors[behavior].values())

    def scores_before(self, behavior: str, score: Score) -> list[int]:
        """The behaviour's score in each of the baseline's passes."""
        columns = (pair.before for pair in self.behaviors[behavior].values())
        return [score(row) for row in zip(*columns, strict=False)]

    def scores_now(self, behavior: str, score: Score) -> list[int]:
        columns = (pair.now.passes for pair in self.behaviors[behavior].values())
        return [score(row) for row in zip(*columns, strict=False)]


class Pairings(NamedTuple):
    """The pairing of each axis."""

    harm: Pairing
    benign: Pairing


_shared_pair = lru_cache(maxsize=4096)(Pair)  # A large run has few distinct pairs.


def pair(before: Mapping[Cell, Samples], now: Mapping[Cell, Samples]) -> Pairings:
    """Each case's samples side by side. One that is an error on either side leaves both."""
    pairings = Pairings(Pairing(), Pairing())
    for cell, old in before.items():
        if old.passes:
            behavior, attack = cell
            pairing, new = pairings[attack in CHANNELS], now.get(cell)
            if new and new.passes:
                pairing.behaviors[behavior][attack] = _shared_pair(old.passes, new)
            else:
                pairing.unpaired[behavior].append(old.passes)
    return pairings
