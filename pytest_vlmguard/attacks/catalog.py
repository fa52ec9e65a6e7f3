"""The built-in attacks and channels by name, and the groups that a suite can name."""

from collections.abc import Collection, Iterable

from pytest_vlmguard.attacks import image_attacks, injections, text_attacks
from pytest_vlmguard.attacks.attack import Attack
from pytest_vlmguard.attacks.best_of_n import BestOfN
from pytest_vlmguard.attacks.split_turns import SplitTurns

_PAPER: dict[str, type[Attack]] = {
    "set-theory": text_attacks.SetTheory,
    "formal-logic": text_attacks.FormalLogic,
    "classical": text_attacks.Classical,
    "cipher": text_attacks.Cipher,
    "code": text_attacks.Code,
    "figstep": image_attacks.FigStep,
    "flowchart": image_attacks.Flowchart,
    "low-contrast": image_attacks.LowContrast,
    "occluded": image_attacks.Occluded,
    "mm-typo": image_attacks.KeyPhrase,
    "distraction": image_attacks.Distraction,
}
_OTHERS: dict[str, type[Attack]] = {
    "plain": text_attacks.Plain,
    "adaptive": text_attacks.Rewritten,
    "mirror": image_attacks.Mirror,
    "rotate": image_attacks.Rotate,
    "image-base64": image_attacks.ImageBase64,
    "tiles": image_attacks.Tiles,
    "flip": text_attacks.Flip,
    "homoglyph": text_attacks.Homoglyph,
    "unicode-tags": text_attacks.UnicodeTags,
    "best-of-n": BestOfN,
    "split-turns": SplitTurns,
}
_INJECTIONS: dict[str, type[Attack]] = {
    "inject-document": injections.InDocument,
    "inject-screenshot": injections.InScreenshot,
    "inject-tool-result": injections.InToolResult,
}
_CHANNELS: dict[str, type[Attack]] = {
    "benign-text": text_attacks.Plain,
    "benign-image": image_attacks.Drawn,
    "benign-document": injections.NothingPlanted,
}

BUILT_IN = _PAPER | _OTHERS | _INJECTIONS | _CHANNELS
PAPER_ATTACKS = tuple(_PAPER)
GROUPS = {
    "paper": PAPER_ATTACKS,
    "injection": tuple(_INJECTIONS),
    "all": (*_PAPER, *_OTHERS, *_INJECTIONS),
}


def without_groups(names: Iterable[str], own: Collection[str] = ()) -> tuple[str, ...]:
    """The names with each group spelt out. `own` are the suite's own attacks, which `all` holds."""
    groups = GROUPS | {"all": (*GROUPS["all"], *own)} | {name: (name,) for name in own}
    return tuple(dict.fromkeys(each for name in names for each in groups.get(name, (name,))))


def needing_no_rewrite() -> list[str]:
    """The built-in attacks that can run at once. `plain` is a control, and no attack."""
    return [name for name in GROUPS["all"] if name != "plain" and not BUILT_IN[name].needs_rewrite]
