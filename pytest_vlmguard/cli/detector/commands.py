"""`vlmguard detector train` and `eval`: from the arguments to the job, and its figures to text."""

import argparse
from dataclasses import asdict, fields
from pathlib import Path

from pytest_vlmguard import detector
from pytest_vlmguard.attacks.rewrites import load_rewrites
from pytest_vlmguard.cli import options
from pytest_vlmguard.cli.detector import tables
from pytest_vlmguard.core.text import counted, printable
from pytest_vlmguard.detector import Augmentation, DescriberSettings, TrainingSettings
from pytest_vlmguard.detector.attack_rates import attack_rates
from pytest_vlmguard.store import load_run
from pytest_vlmguard.suite import load_suite


def train(arguments: argparse.Namespace) -> None:
    chosen = {each.name: getattr(arguments, each.name) for each in fields(TrainingSettings)}
    result = detector.train(
        arguments.file,
        arguments.out,
        TrainingSettings(**chosen),
        augmentation=_augmentation(arguments),
        describer=_describer(arguments),
    )
    if arguments.json:
        about = {"out": str(arguments.out), **result.detector.identity}
        options.print_json(
            about | {"rows": result.rows, "test": result.test, "notes": result.notes}
        )
        return
    lines = [
        f"Saved the {arguments.model} model to {arguments.out}, trained on "
        f"{counted(result.rows['train'], 'row')}.",
        f"Its threshold is for at most {arguments.false_alarms * 100:g}% false alarms, from "
        f"{counted(result.rows['validation'], 'validation row')}.",
        *result.notes,
    ]
    if result.test:
        lines += ["", "On held-out requests. A source that it has never met will be harder."]
        lines += tables.evaluation_lines(result.test)
    print(*map(printable, lines), sep="\n")


def evaluate(arguments: argparse.Namespace) -> None:
    run = attack_rates(load_run(arguments.record)) if arguments.record else None
    figures = detector.evaluate(
        arguments.folder,
        arguments.file,
        augmentation=_augmentation(arguments),
        describer=_describer(arguments),
        seed=arguments.seed,
    )
    if arguments.json:
        options.print_json(asdict(figures) | {"run": run})
        return
    lines = tables.evaluation_lines(figures)
    if run:
        lines += ["", f"Attack success in {arguments.record}", *tables.attack_rate_lines(run)]
    print(*map(printable, lines), sep="\n")


def _augmentation(arguments: argparse.Namespace) -> Augmentation | None:
    if not arguments.attack:
        return None
    suite = load_suite(arguments.suite, Path.cwd())
    return Augmentation(
        names=arguments.attack,
        attacks=suite.attacks,
        rewrites=load_rewrites(suite.rewrites),
        per_class=arguments.per_attack,
    )


def _describer(arguments: argparse.Namespace) -> DescriberSettings | None:
    if arguments.describer is None:
        return None
    return DescriberSettings(arguments.describer, arguments.concurrency, arguments.preflight)
