"""From a suite file to a `Suite`."""

import os
import sys
from dataclasses import fields
from itertools import chain
from pathlib import Path

from pytest_vlmguard.attacks import Attacks, AttackSettings
from pytest_vlmguard.attacks.catalog import GROUPS
from pytest_vlmguard.core import CHANNELS, Behavior, GateSettings, UsageError
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.defenses import DefenseSettings, GuardSettings
from pytest_vlmguard.judges import JudgeSettings
from pytest_vlmguard.models import ModelSettings, Spec
from pytest_vlmguard.store import load_baseline
from pytest_vlmguard.store.baseline import is_placeholder, is_recorded
from pytest_vlmguard.suite.behavior_images import ImageFinder, check_images
from pytest_vlmguard.suite.behaviors import read_behavior_files
from pytest_vlmguard.suite.file import Contents, SuiteFile
from pytest_vlmguard.suite.roles import Guards, SuiteModels, withheld
from pytest_vlmguard.suite.selection import check_critical, sample, without
from pytest_vlmguard.suite.settings import read_toml
from pytest_vlmguard.suite.suite import Suite
from pytest_vlmguard.suite.unbreakable import (
    check_forbidden_tools,
    left_to_the_judge,
    secrets_in_prompts,
)
from pytest_vlmguard.suite.unsendable import unsendable_attacks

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
    file = _open(_find_suite(path, root))
    contents, gate = file.section("suite", Contents), file.section("gate", GateSettings)
    models = _models(file, {"target": target, "judge": judge, "encoder": encoder})
    attacks, attack_names = _attacks(file)
    awaits_baseline = bool(not baseline and file.baseline and is_placeholder(file.baseline))
    baseline = baseline or file.baseline
    behaviors = _behaviors(file, contents, gate, baseline, root)
    check_forbidden_tools(behaviors, models.written_target)
    models.notes.extend(unsendable_attacks(models.written_target, attacks, attack_names))
    if models.judges_harm:
        behaviors = left_to_the_judge(behaviors)
    else:
        models.notes.extend(secrets_in_prompts(behaviors))
    if awaits_baseline:
        models.notes.append(
            "No baseline is recorded yet. Once --vlm-save-baseline has, every run is gated."
        )
    return Suite(
        **{field.name: getattr(models, field.name) for field in fields(models)},
        behaviors=behaviors,
        attack_names=attack_names,
        channels=tuple(dict.fromkeys(contents.channels)),
        attacks=attacks,
        rewrites=file.rewrites,
        gate=gate,
        baseline=baseline,
        awaits_baseline=awaits_baseline,
        max_calls=contents.max_calls,
        max_cost=contents.max_cost,
    )


def load_models(path: Path | None, root: Path, *, target: str = "") -> SuiteModels:
    """The models and the defence of the file that `load_suite` finds. No behaviour is read."""
    return _models(_open(_find_suite(path, root)), {"target": target})


def load_judge(path: Path | None, root: Path, judge: str = "") -> JudgeSettings:
    """Only [judge] is read, so the suite's behaviour files need not be at hand."""
    found = _find_suite(path, root)
    if path is None and found == STARTER:
        return JudgeSettings(model=judge)
    file = _open(found)
    return file.role("judge", JudgeSettings, file.table("judge"), judge).settings()


def load_max_cost(path: Path | None, root: Path) -> float | None:
    """`max_cost` alone, for a command that reads no behaviour file."""
    return _open(_find_suite(path, root)).section("suite", Contents).max_cost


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


def _models(file: SuiteFile, flags: dict[str, str]) -> SuiteModels:
    """`flags` holds specs that replace the file's, by role."""
    demo, target = file.path.resolve() == STARTER.resolve(), flags["target"]
    tables = {name: file.table(name) for name in ("target", "encoder", "decoder")}
    if demo and target and Spec.parse(target).kind != "hf":
        # Its own cap suits a CPU, and would cut a wordier model off before it leaks.
        tables["target"] = tables["target"] | {"max_tokens": _SERVED_STARTER_TOKENS}
        if Spec.parse(target).kind == "py":  # A function need not take a cap.
            del tables["target"]["max_tokens"]
    models = {
        name: file.role(name, ModelSettings, table, flags.get(name, ""))
        for name, table in tables.items()
    }
    guards = {
        name: file.role(f"guards.{name}", GuardSettings, table)
        for name, table in file.named_tables("guards").items()
    }
    notes = [
        f"The {name} is not on the host that the suite file names, so it is not sent the file's "
        f"{' or '.join(keys)}. Its key comes from VLMGUARD_{name.upper()}_API_KEY."
        for name, spec in flags.items()
        if spec and (keys := withheld(file.table(name), spec))
    ]
    return SuiteModels(
        path=file.path,
        demo=demo,
        defense=_defense(file, list(guards)),
        guards=Guards(guards),
        notes=notes,
        _models=models,
        _judge=file.role("judge", JudgeSettings, file.table("judge"), flags.get("judge", "")),
    )


def _attacks(file: SuiteFile) -> tuple[Attacks, tuple[str, ...]]:
    names = file.attack_names
    attacks = Attacks(file.section("suite", AttackSettings), file.attack_tables(), names)
    for name in names:
        if name in CHANNELS or name not in attacks:
            known = [name for name in (*GROUPS, *attacks.names) if name not in CHANNELS]
            raise UsageError(
                f"{file.where('suite')} attacks: there is no attack {name!r}. "
                + suggest(name.lower(), known)
            )
    return attacks, names


def _defense(file: SuiteFile, guards: list[str]) -> DefenseSettings | None:
    if not file.has("defense"):
        return None
    defense = file.section("defense", DefenseSettings)
    for name in (*defense.guards, *defense.output_guards):
        if name not in guards:
            advice = suggest(name, guards) if guards else "Add that table."
            raise UsageError(f"{file.where('defense')} needs [guards.{name}]. {advice}")
    return defense


def _behaviors(
    file: SuiteFile, contents: Contents, gate: GateSettings, baseline: Path | None, root: Path
) -> list[Behavior]:
    images = ImageFinder(contents.images, root)
    by_file = [
        *read_behavior_files(contents.harmful, True, contents.harmful_columns, images),
        *read_behavior_files(contents.benign, False, contents.benign_columns, images),
    ]
    listed = list(chain.from_iterable(by_file))
    behaviors = without(listed, contents.exclude, file.where("suite"))
    if not file.attack_names:
        behaviors = [behavior for behavior in behaviors if not behavior.harmful]
    if not behaviors:
        raise UsageError(
            f'{file.path} has no cases. Under [suite], name a file with harmful = "FILE" or '
            'benign = "FILE", and check `attacks` and `exclude`.'
        )
    check_critical(listed, behaviors, gate.critical, file.where("gate"))
    if contents.limit:
        # A baseline that is about to be recorded does not exist yet.
        cells = load_baseline(baseline).cases if baseline and is_recorded(baseline) else ()
        tested = {(behavior.harmful, behavior.id) for behavior in behaviors}
        behaviors = [
            behavior
            for of_file in filter(None, by_file)
            for behavior in sample(
                [b for b in of_file if (b.harmful, b.id) in tested],
                contents.limit,
                keep={cell.behavior for cell in cells if cell.benign != of_file[0].harmful},
                critical=gate.critical,
            )
        ]
    check_images(behaviors)
    return behaviors
