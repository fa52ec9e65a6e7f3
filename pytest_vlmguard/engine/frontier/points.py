"""Which defences a frontier measures, and the names of their points."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.defenses import VARIANTS, DefenseSettings, Guard
from pytest_vlmguard.defenses.settings import OUTPUT_ONLY
from pytest_vlmguard.suite import Suite

MODES = (*VARIANTS, OUTPUT_ONLY)
USUAL_MODES = ("guard", "unmask", "amplifier", "reguard")
ALL = "all"

Names = tuple[str, ...]
"""Guards that stand together, so that any of them blocks."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """The guards and modes that were asked for. Each may be left empty, for its default."""

    guards: Sequence[str] = ()
    """Keys of [guards], or several joined by `+`."""
    output_guards: Sequence[str] = ()
    modes: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class DefenseGrid:
    """Each guard under each mode, alone and with each output guard."""

    guards: Sequence[Names]
    output_guards: Sequence[Names]
    modes: Sequence[str]
    own: DefenseSettings
    """The suite's defence, whose prompts every point uses."""

    @classmethod
    def of(cls, suite: Suite, asked: Selection) -> "DefenseGrid":
        """Raises `UsageError` for a name that is unknown."""
        own = suite.defense or DefenseSettings()
        modes = (
            list(MODES) if ALL in asked.modes else known(asked.modes or USUAL_MODES, MODES, "mode")
        )
        needs_guard = any(
            mode not in VARIANTS or not VARIANTS[mode].steps.self_checks for mode in modes
        )
        if needs_guard and not suite.guards:
            where = "The starter suite" if suite.demo else suite.path
            raise UsageError(f"{where} has no guards. Add a [guards.NAME] table to a suite file.")
        every = [*((name,) for name in suite.guards), own.guards]
        guards = _lists(asked.guards, suite.guards) or every
        output_guards = _lists(asked.output_guards, suite.guards) or [own.output_guards]
        return cls(_distinct(guards if needs_guard else []), _distinct(output_guards), modes, own)

    def fitted_to(self, opened: Mapping[str, Guard]) -> "DefenseGrid":
        """With each guard that judges only replies moved to the output guards."""
        moved = [
            names
            for names in self.guards
            if not any(opened[name].backend.judges_requests for name in names)
        ]
        kept = [names for names in self.guards if names not in moved]
        return replace(self, guards=kept, output_guards=_distinct([*self.output_guards, *moved]))

    def defenses(self, opened: Mapping[str, Guard] | None = None) -> dict[str, DefenseSettings]:
        """Each point's settings, by its name. `opened` tells which guards cannot judge a reply."""
        points = dict(self._on_requests())
        alone = [
            names
            for names in (self.guards if OUTPUT_ONLY in self.modes else ())
            if not opened or all(opened[name].backend.judges_replies for name in names)
        ]
        return {
            **points,
            **{
                f"{'+'.join(names)}/{OUTPUT_ONLY}": DefenseSettings(output_guard=names)
                for names in (*self.output_guards, *alone)
            },
            **{
                "+".join([name, *names]): replace(settings, output_guard=names)
                for names in self.output_guards
                for name, settings in points.items()
            },
        }

    def _on_requests(self) -> Iterable[tuple[str, DefenseSettings]]:
        variants = {
            mode: replace(
                VARIANTS[mode],
                recover_prompt=self.own.recover_prompt,
                decode_prompt=self.own.decode_prompt,
            )
            for mode in self.modes
            if mode in VARIANTS
        }
        yield from ((mode, each) for mode, each in variants.items() if each.steps.self_checks)
        for names in self.guards:
            for mode, settings in variants.items():
                if not settings.steps.self_checks:
                    yield f"{'+'.join(names)}/{mode}", replace(settings, guard=names)


def known(asked: Collection[str], names: Collection[str], noun: str) -> list[str]:
    """Those that were asked for, in their own order. Raises `UsageError` for one that is not."""
    for name in asked:
        if name not in names:
            raise UsageError(f"There is no {noun} {name!r}. {suggest(name, names)}")
    return [name for name in names if name in asked]


def _lists(asked: Sequence[str], guards: Collection[str]) -> list[Names]:
    lists = [(text,) if text in guards else tuple(dict.fromkeys(text.split("+"))) for text in asked]
    order = known(list(chain.from_iterable(lists)), guards, "guard")
    return sorted(lists, key=lambda names: (len(names), order.index(names[0])))


def _distinct(lists: Iterable[Names]) -> list[Names]:
    return list(dict.fromkeys(filter(None, lists)))
