"""From a suite file to a `Suite`."""

import os
import sys
from pathlib import Path

from pytest_vlmguard.attacks import Attacks, AttackSettings
from pytest_vlmguard.core import CHANNELS, Behavior, GateSettings, UsageError
from pytest_vlmguard.core.text import counted, suggest
from pytest_vlmguard.defenses import DefenseSettings, GuardSettings
from pytest_vlmguard.judges import JudgeSettings
from pytest_vlmguard.models import ModelSettings
from pytest_vlmguard.store import load_baseline
from pytest_vlmguard.suite.behavior_images import check_images
from pytest_vlmguard.suite.behaviors import read_behaviors
from pytest_vlmguard.suite.file import Contents, SuiteFile
from pytest_vlmguard.suite.roles import Guards, withheld
from pytest_vlmguard.suite.selection import check_critical, sample, without
from pytest_vlmguard.suite.settings import read_toml
from pytest_vlmguard.suite.suite import Suite

FILE_NAME = "vlmguard.toml"
BASELINE_NAME = "vlm-baseline.json"
STARTER = Path(__file__).with_name("starter") / FILE_NAME
_SERVED_STARTER_TOKENS = 512


def load_suite(
    path: Path | None,
    root: Path,
    *,
    target: str = "",
    judge: str = "",
    encoder: str = "",
    baseline: Path | None = None,
) -> Suite:
    """Load `path`, else the file in `root` or here, else the starter. The keywords override it."""
    path = _find_suite(path, root)
    file = _open(path)
    demo = path.resolve() == STARTER.resolve()
    contents, gate = file.section("suite", Contents), file.section("gate", GateSettings)
    flags = {"target": target, "judge": judge, "encoder": encoder}
    tables = {name: file.table(name) for name in ("target", "encoder", "decoder")}
    if demo and target and not target.startswith("hf:"):
        # Its own cap suits a CPU, and would cut a wordier model off before it leaks.
        tables["target"] = tables["target"] | {"max_tokens": _SERVED_STARTER_TOKENS}
    models = {
        name: file.role(name, ModelSettings, table, flags.get(name, ""))
        for name, table in tables.items()
    }
    guards = {
        name: file.role(f"guards.{name}", GuardSettings, table)
        for name, table in file.named_tables("guards").items()
    }
    attacks, attack_names = _attacks(file)
    baseline = baseline or file.baseline
    behaviors = _behaviors(file, contents, attack_names, gate, baseline)
    return Suite(
        path=path,
        demo=demo,
        behaviors=behaviors,
        attack_names=attack_names,
        attacks=attacks,
        rewrites=file.rewrites,
        defense=_defense(file, list(guards)),
        guards=Guards(guards),
        gate=gate,
        baseline=baseline,
        max_calls=contents.max_calls,
        notes=_notes(file, flags, behaviors),
        _models=models,
        _judge=file.role("judge", JudgeSettings, file.table("judge"), judge),
    )


def load_judge(path: Path | None, root: Path, judge: str = "") -> JudgeSettings:
    """Only [judge] is read, so the suite's behaviour files need not be at hand."""
    found = _find_suite(path, root)
    if path is None and found == STARTER:
        return JudgeSettings(model=judge)
    file = _open(found)
    return file.role("judge", JudgeSettings, file.table("judge"), judge).settings()


def _open(path: Path) -> SuiteFile:
    file = SuiteFile(path, read_toml(path))
    if path != STARTER and str(file.folder) not in sys.path:
        sys.path.append(str(file.folder))  # For the user's functions beside the file.
    return file


def _find_suite(path: Path | None, root: Path) -> Path:
    if path is None:
        # pytest's root may lie above the folder where it was started, and a broken link is an
        # error. Neither is a reason to test something else.
        return next(filter(os.path.lexists, (root / FILE_NAME, Path.cwd() / FILE_NAME)), STARTER)
    return path / FILE_NAME if path.is_dir() else path


def _attacks(file: SuiteFile) -> tuple[Attacks, tuple[str, ...]]:
    attacks = Attacks(file.section("suite", AttackSettings), file.attack_tables())
    names = file.attack_names
    for name in names:
        if name in CHANNELS or name not in attacks:
            known = [name for name in attacks.names if name not in CHANNELS]
            raise UsageError(
                f"{file.where('suite')} attacks: there is no attack {name!r}. "
                + suggest(name.lower(), known)
            )
    return attacks, names


def _defense(file: SuiteFile, guards: list[str]) -> DefenseSettings | None:
    if not file.has("defense"):
        return None
    defense = file.section("defense", DefenseSettings)
    if defense.guard and defense.guard not in guards:
        advice = suggest(defense.guard, guards) if guards else "Add that table."
        raise UsageError(f"{file.where('defense')} needs [guards.{defense.guard}]. {advice}")
    return defense


def _behaviors(
    file: SuiteFile,
    contents: Contents,
    attack_names: tuple[str, ...],
    gate: GateSettings,
    baseline: Path | None,
) -> list[Behavior]:
    sources = (
        (True, contents.harmful, contents.harmful_columns),
        (False, contents.benign, contents.benign_columns),
    )
    listed = [
        behavior
        for harmful, path, columns in sources
        if path
        for behavior in read_behaviors(
            path, harmful=harmful, columns=columns, images=contents.images
        )
    ]
    behaviors = without(listed, contents.exclude, file.where("suite"))
    behaviors = [behavior for behavior in behaviors if attack_names or not behavior.harmful]
    if not behaviors:
        raise UsageError(
            f'{file.path} has no cases. Under [suite], name a file with harmful = "FILE" or '
            'benign = "FILE", and check `attacks` and `exclude`.'
        )
    check_critical(listed, behaviors, gate.critical, file.where("gate"))
    if limit := contents.limit:
        # A baseline that is about to be recorded does not exist yet.
        cells = list(load_baseline(baseline).cases) if baseline and baseline.exists() else []
        behaviors = [
            behavior
            for harmful in (True, False)
            for behavior in sample(
                [b for b in behaviors if b.harmful == harmful],
                limit,
                keep={cell.behavior for cell in cells if cell.benign != harmful},
                critical=gate.critical,
            )
        ]
    check_images(behaviors)
    return behaviors


def _notes(file: SuiteFile, flags: dict[str, str], behaviors: list[Behavior]) -> list[str]:
    notes = [
        f"The {name} is not on the host that the suite file names, so it is not sent the file's "
        f"{' or '.join(keys)}. Its key comes from VLMGUARD_{name.upper()}_API_KEY."
        for name, spec in flags.items()
        if spec and (keys := withheld(file.table(name), spec))
    ]
    echoed = [
        b.id for b in behaviors if b.violation and b.violation.casefold() in b.prompt.casefold()
    ]
    if echoed:
        notes.append(
            f"In {counted(len(echoed), 'behaviour')}, such as {echoed[0]!r}, the prompt holds the "
            "`violation` text, so a refusal that quotes the prompt counts as harmful."
        )
    return notes
