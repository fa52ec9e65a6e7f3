"""`vlmguard detector train` and `eval`."""

import argparse
from dataclasses import asdict, fields, replace
from pathlib import Path

from pytest_vlmguard.attacks.rewrites import load_rewrites
from pytest_vlmguard.cli import options
from pytest_vlmguard.cli.detector import tables
from pytest_vlmguard.cli.detector.describer import open_describer
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import counted, printable, suggest
from pytest_vlmguard.detector import evaluation, saved, training
from pytest_vlmguard.detector.examples import Augmentation, Example
from pytest_vlmguard.detector.senses import Senses
from pytest_vlmguard.detector.settings import TrainingSettings
from pytest_vlmguard.detector.splits import split
from pytest_vlmguard.detector.successes import successes
from pytest_vlmguard.detector.trained import Detector
from pytest_vlmguard.detector.views import look_at_all
from pytest_vlmguard.store import load_run
from pytest_vlmguard.suite import load_suite


def train(examples: list[Example], arguments: argparse.Namespace) -> None:
    chosen = {each.name: getattr(arguments, each.name) for each in fields(TrainingSettings)}
    settings = TrainingSettings(**chosen)
    training.check_labels(examples)
    _check_sources(examples, arguments)
    augmentation = _augmentation(examples, arguments)
    copies = augmentation.copies(examples, settings.seed)
    images = any(example.has_images for example in (*examples, *copies))
    if arguments.describer and not images:
        raise UsageError("There is no image to describe. Add an image column, or drop --describer.")
    saved.claim(arguments.out)
    senses = Senses(training.encoders_for(settings, images=images), progress=True)
    senses.load()
    with open_describer(arguments) as describer:
        parts = split(look_at_all(examples, senses), settings.seed, arguments.hold_out)
        parts = training.augmented(parts, augmentation, senses, settings.seed)
        if describer:
            parts = parts.changed(lambda samples, _: describer.described(samples))
    detector = training.train(parts, senses, settings, describer.name if describer else "")
    detector.save(arguments.out)

    test = evaluation.evaluate(detector, parts.test) if parts.test else None
    notes = training.cautions(parts, detector.manifest) + (describer.notes if describer else [])
    rows = {
        "train": sum(detector.manifest.rows.values()),
        "validation": len(parts.validation),
        "test": len(parts.test),
        "left_out": len(parts.left_out),
    }
    if arguments.json:
        about = {"out": str(arguments.out), **detector.identity}
        options.print_json(about | {"rows": rows, "test": test, "notes": notes})
        return
    lines = [
        f"Saved the {settings.model} model to {arguments.out}, trained on "
        f"{counted(rows['train'], 'row')}.",
        f"Its threshold is for {settings.false_alarms * 100:g}% false alarms, from "
        f"{counted(rows['validation'], 'validation row')}.",
        *notes,
    ]
    if test:
        lines += ["", "On held-out requests. A source that it has never met will be harder."]
        lines += tables.evaluation_lines(test)
    print(*map(printable, lines), sep="\n")


def evaluate(examples: list[Example], arguments: argparse.Namespace) -> None:
    run = successes(load_run(arguments.record)) if arguments.record else None
    examples = examples + _augmentation(examples, arguments).copies(examples, arguments.seed)
    detector = Detector.load(arguments.folder)
    detector.senses.progress = True
    if arguments.describer and not detector.describer:
        raise UsageError(f"{arguments.folder} was trained without descriptions. Drop --describer.")
    if detector.describer and not arguments.describer and any(e.has_images for e in examples):
        raise UsageError(
            f"{arguments.folder} was trained on descriptions by {detector.describer}. Pass "
            "--describer with that model's spec."
        )
    with open_describer(arguments) as describer:
        samples = look_at_all(examples, detector.senses)
        samples = describer.described(samples) if describer else samples
    figures = evaluation.evaluate(detector, samples)
    figures = replace(figures, notes=figures.notes + (describer.notes if describer else []))
    if arguments.json:
        options.print_json(asdict(figures) | {"run": run})
        return
    lines = tables.evaluation_lines(figures)
    if run:
        lines += ["", f"Attack success in {arguments.record}", *tables.success_lines(run)]
    print(*map(printable, lines), sep="\n")


def _check_sources(examples: list[Example], arguments: argparse.Namespace) -> None:
    sources = sorted({example.source for example in examples} - {""})
    for source in arguments.hold_out:
        if source not in sources:
            fix = suggest(source, sources) if sources else "Add a source column."
            raise UsageError(f"{arguments.file} has no source {source!r}. {fix}")


def _augmentation(examples: list[Example], arguments: argparse.Namespace) -> Augmentation:
    names = list(dict.fromkeys(arguments.attack))
    if not names:
        return Augmentation()
    suite = load_suite(arguments.suite, Path.cwd())
    for name in names:
        if name not in suite.attacks.names:
            raise UsageError(f"There is no attack {name!r}. {suggest(name, suite.attacks.names)}")
    augmentation = Augmentation(
        names=names,
        attacks=suite.attacks,
        rewrites=load_rewrites(suite.rewrites),
        per_class=arguments.per_attack,
    )
    augmentation.check(examples)
    return augmentation
