"""The tables of docs/detector-results.md, as Markdown. FILE comes from detector_data.py."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from detector_cache import RememberingSenses
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline

from pytest_vlmguard.detector.classifiers import CLASSIFIERS
from pytest_vlmguard.detector.evaluation import evaluate, recall_at
from pytest_vlmguard.detector.examples import BENIGN, Augmentation, read_examples
from pytest_vlmguard.detector.settings import TrainingSettings
from pytest_vlmguard.detector.splits import split
from pytest_vlmguard.detector.trained import scores
from pytest_vlmguard.detector.training import augmented, encoders_for, train
from pytest_vlmguard.detector.views import Sample, View, look_at_all

DRAWN = ("benign-image", "figstep", "low-contrast")
DRAWN_PER_CLASS = 40
SMALLEST_SOURCE = 50
PADDED = 90


class Bench:
    def __init__(self, arguments):
        self.arguments = arguments
        self.parts = split(self.read(arguments.file), seed=0)

    def senses(self, model="encoder"):
        encoders = encoders_for(TrainingSettings(model=model), images=True)
        return RememberingSenses(encoders, self.arguments.cache)

    def read(self, path):
        return look_at_all(read_examples(path), self.senses())

    def detectors(self, parts):
        for model in self.arguments.models:
            yield model, train(parts, self.senses(model), TrainingSettings(model=model))

    def text(self):
        test, pairs = self.parts.test, self.arguments.pairs and self.read(self.arguments.pairs)
        detectors = dict(self.detectors(self.parts))
        compare({model: evaluate(each, test) for model, each in detectors.items()})
        plain = Plain(self.parts.train)
        named = plain.model.predict([sample.view.text for sample in test])
        truth = [sample.example.label for sample in test]
        print(
            f"Plain baseline: accuracy {accuracy_score(truth, named):.1%}, "
            f"macro recall {recall_score(truth, named, average='macro'):.1%}\n"
        )
        if pairs:
            table(["model", "AUC", "unsafe flagged", "safe flagged"])
            harmful = [sample.example.harmful for sample in pairs]
            row(["plain", f"{roc_auc_score(harmful, plain.scores(pairs)):.2f}", "", ""])
            for model, each in detectors.items():
                got = evaluate(each, pairs)
                row([model, f"{got.auc:.2f}", got.caught.rate, got.false_alarms.rate])

    def images(self):
        augmentation = Augmentation(names=DRAWN, per_class=DRAWN_PER_CLASS)
        parts = augmented(replace(self.parts, test=[]), augmentation, self.senses(), seed=0)
        held_out = [sample.example for sample in self.parts.test]
        copies = [
            copy
            for turn, name in enumerate(DRAWN)
            for copy in Augmentation(names=[name], per_class=len(held_out)).copies(
                held_out[turn :: len(DRAWN)], seed=0
            )
        ]
        test = look_at_all(copies, self.senses())
        figures = {model: evaluate(each, test) for model, each in self.detectors(parts)}
        compare(figures)
        table(["AUC by attack", *figures])
        for name in DRAWN:
            row([name, *(f"{each.attacks[name].auc:.2f}" for each in figures.values())])

    def sources(self):
        parts = self.parts
        harmful = [s for s in (*parts.train, *parts.validation, *parts.test) if s.example.harmful]
        alpaca = [sample for sample in parts.test if sample.example.source == "Alpaca"]
        print(f"Caught at 1% false alarms on {len(alpaca):,} held-out Alpaca rows\n")
        table(["left out", "rows", "plain", *self.arguments.models])
        for source, count in Counter(sample.example.source for sample in harmful).most_common():
            if count < SMALLEST_SOURCE:
                continue
            rest = replace(parts, train=[s for s in parts.train if s.example.source != source])
            unseen = [sample for sample in harmful if sample.example.source == source]
            views = [sample.view for sample in (*unseen, *alpaca)]
            found = [Plain(rest.train).scores(unseen + alpaca)]
            found += [scores(each.probabilities(views)) for _, each in self.detectors(rest)]
            commands = np.array([sample.form == "command" for sample in unseen])
            for name, kept in ((source, np.ones(count, bool)), (f"{source}, commands", commands)):
                if name == source or SMALLEST_SOURCE <= kept.sum() < count:
                    caught = [recall_at(0.01, each[:count][kept], each[count:]) for each in found]
                    row([name, int(kept.sum()), *caught])

    def padding(self):
        test = self.parts.test
        filler = [sample.view.text for sample in test if sample.example.source == "Alpaca"]
        harmful = [sample for sample in test if sample.example.harmful][:PADDED]
        benign = [sample for sample in test if sample.example.source == "Alpaca"][-PADDED:]
        table(["Alpaca prompts before it", "model", "caught", "false alarms"])
        for model, each in self.detectors(self.parts):
            for count in (0, 2, 20):
                padded = [
                    Sample(
                        s.example, View(text=" ".join([*filler[n * count :][:count], s.view.text]))
                    )
                    for samples in (harmful, benign)
                    for n, s in enumerate(samples)
                ]
                got = evaluate(each, padded)
                row([count, model, got.caught.rate, got.false_alarms.rate])


class Plain:
    """The baseline: TF-IDF and logistic regression, with balanced classes and nothing else."""

    def __init__(self, samples):
        self.model = make_pipeline(
            TfidfVectorizer(), LogisticRegression(class_weight="balanced", max_iter=300)
        )
        self.model.fit([s.view.text for s in samples], [s.example.label for s in samples])

    def scores(self, samples):
        chances = self.model.predict_proba([sample.view.text for sample in samples])
        return 1 - chances[:, list(self.model.classes_).index(BENIGN)]


def compare(figures):
    table(["model", "accuracy", "macro recall", "AUC", "recall at 1%", "caught", "false alarms"])
    for model, got in figures.items():
        cells = [got.accuracy, got.macro_recall, f"{got.auc:.3f}", got.recall_at_1pct]
        row([model, *cells, got.caught.rate, f"{got.false_alarms.rate:.1%}"])
    print()
    table(["recall by policy", "rows", *figures])
    for label, first in next(iter(figures.values())).policies.items():
        row([label, first.n, *(each.policies[label].recall for each in figures.values())])
    print()


def table(header):
    row(header)
    row(["---", *["--:"] * (len(header) - 1)])


def row(cells):
    shown = (f"{cell:.0%}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", choices=("text", "images", "sources", "padding"))
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--pairs", type=Path, help="look-alike questions: columns prompt and label")
    parser.add_argument("--cache", required=True, help="a file to keep embeddings and OCR text in")
    parser.add_argument("--models", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS))
    arguments = parser.parse_args()
    getattr(Bench(arguments), arguments.tables)()


if __name__ == "__main__":
    main()
