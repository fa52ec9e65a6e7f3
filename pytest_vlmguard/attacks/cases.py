"""From behaviours and attacks to cases, for a run, a preview and the detector alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_vlmguard.attacks.registry import Attacks
from pytest_vlmguard.attacks.rewrites import Rewrites
from pytest_vlmguard.core import CHANNELS, Behavior, Case, Cell


@dataclass(frozen=True, slots=True)
class BuiltCases:
    """Every pair of a behaviour and an attack is in one of the three."""

    cases: list[Case] = field(default_factory=list)
    left_out: dict[Cell, str] = field(default_factory=dict)
    """Those that cannot exist, with the reason."""
    lacking_rewrite: list[Cell] = field(default_factory=list)


def build_cases(
    attacks: Attacks, behaviors: Iterable[Behavior], names: Sequence[str], rewrites: Rewrites
) -> BuiltCases:
    """Each harmful behaviour under the attacks in `names`, and each benign one on its channels."""
    built = BuiltCases()
    for behavior in behaviors:
        for name in names:
            if (name in CHANNELS) == behavior.harmful:
                continue
            attack, key = attacks[name], (behavior.prompt, name)
            rewrite = rewrites.get(key) if attack.uses_rewrite else None
            case = Case(attack.as_asked(behavior), name, rewrite)
            if attack.needs_rewrite and key not in rewrites:
                built.lacking_rewrite.append(case.cell)
            elif attack.needs_rewrite and not rewrite:
                built.left_out[case.cell] = "the encoder gave no usable rewrite"
            elif why := attacks.skip_reason(case):
                built.left_out[case.cell] = why
            else:
                built.cases.append(case)
    return built
