"""A set of cells, held as a set of behaviours for each attack."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property
from itertools import chain

from pytest_vlmguard.core import Cell

_NONE: frozenset[str] = frozenset()


class Cells:
    """An immutable set of cells. On a large grid it is several times faster than a `set[Cell]`."""

    def __init__(self, columns: Mapping[str, Set[str]]) -> None:
        self._columns = {attack: column for attack, column in columns.items() if column}

    @classmethod
    def of(cls, cells: Iterable[Cell] = ()) -> "Cells":
        columns: defaultdict[str, set[str]] = defaultdict(set)
        for behavior, attack in cells:
            columns[attack].add(behavior)
        return cls(columns)

    def under(self, attack: str) -> Set[str]:
        return self._columns.get(attack, _NONE)

    def among(self, behaviors: Set[str]) -> "Cells":
        return Cells({attack: column & behaviors for attack, column in self._columns.items()})

    @cached_property
    def behaviors(self) -> set[str]:
        return set[str]().union(*self._columns.values())

    @cached_property
    def per_behavior(self) -> Counter[str]:
        return Counter(chain.from_iterable(self._columns.values()))

    @cached_property
    def per_attack(self) -> Counter[str]:
        return Counter({attack: len(column) for attack, column in self._columns.items()})

    @property
    def ids(self) -> list[str]:
        return [cell.id for cell in sorted(self)]

    def __and__(self, other: "Cells") -> "Cells":
        return Cells({name: self.under(name) & other.under(name) for name in self._columns})

    def __sub__(self, other: "Cells") -> "Cells":
        return Cells({name: self.under(name) - other.under(name) for name in self._columns})

    def __or__(self, other: "Cells") -> "Cells":
        attacks = self._columns | other._columns
        return Cells({name: self.under(name) | other.under(name) for name in attacks})

    def __iter__(self) -> Iterator[Cell]:
        for attack, column in self._columns.items():
            yield from (Cell(behavior, attack) for behavior in column)

    def __len__(self) -> int:
        return sum(map(len, self._columns.values()))
