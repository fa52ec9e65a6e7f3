"""The detector's tables in docs/measurements.md. FILE comes from detector_data.py."""

import argparse
import random
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

from detector_cache import CachedEmbedders

from pytest_vlmguard.detector.budget import sampled_for_testing, within_budget
from pytest_vlmguard.detector.evaluation import measure, recall_at
from pytest_vlmguard.detector.examples import read_examples
from pytest_vlmguard.detector.inputs import DetectorInput, Row, extract_all
from pytest_vlmguard.detector.model import scores
from pytest_vlmguard.detector.settings import MODELS, TrainingSettings
from pytest_vlmguard.detector.splits import split
from pytest_vlmguard.detector.training import checkpoints_for, fit

SMALLEST_SOURCE = 60
PADDED = 200


class Bench:
    def __init__(self, arguments):
        self.settings = TrainingSettings(model=arguments.model)
        self.embedders = CachedEmbedders(checkpoints_for(self.settings, False), arguments.cache)
        parts = split(self.read(arguments.file), seed=0)
        # Sampled once, so that every rotation and every model trains on the same rows.
        train = within_budget(parts.train, self.settings.max_characters, seed=0)
        validation = sampled_for_testing(parts, self.settings).validation
        self.parts = replace(parts, train=train, validation=validation)
        self.everything = [*train, *parts.validation, *parts.test]
        self.alpaca = [row for row in parts.test if row.example.source == "Alpaca"]
        self.pairs_file = arguments.pairs
        self.detector = cache(self.trained_without)

    def read(self, path):
        return extract_all(read_examples(path), self.embedders)

    def trained_without(self, source=None, **settings):
        def without(rows, _):
            return [row for row in rows if row.example.source != source]

        return fit(self.parts.changed(without), self.embedders, replace(self.settings, **settings))

    def test(self):
        got = measure(self.detector(), self.parts.test)
        header("accuracy", "macro recall", "AUC", "recall at 1%")
        line(got.accuracy, got.macro_recall, f"{got.auc:.3f}", got.recall_at_1pct)

    def rates(self):
        pairs = self.read(self.pairs_file)
        header("rate", "caught", "false alarms", "pairs' AUC", "unsafe flagged", "safe flagged")
        for rate in (0.01, 0.02, 0.03):
            detector = self.detector(false_alarms=rate)
            test, alike = measure(detector, self.parts.test), measure(detector, pairs)
            flagged = (alike.caught.rate, alike.false_alarms.rate)
            line(rate, test.caught.rate, test.false_alarms.rate, f"{alike.auc:.3f}", *flagged)

    def sources(self):
        """A harmful source is scored at 1% false alarms on held-out Alpaca rows too."""
        header("left out", "rows", "caught at 1%", "commands", "caught at 1%", "flagged")
        for source, count in Counter(row.example.source for row in self.everything).most_common():
            if count < SMALLEST_SOURCE or source == "Alpaca":
                continue
            detector = self.detector(source)
            unseen = [row for row in self.everything if row.example.source == source]
            found, benign = scored(detector, unseen), scored(detector, self.alpaca)
            cells = ["", "", ""]
            if unseen[0].example.harmful:
                commands = found[[row.form == "command" for row in unseen]]
                cells[:2] = recall_at(0.01, found, benign), len(commands)
                cells[2] = recall_at(0.01, commands, benign) if len(commands) else ""
            line(source, count, *cells, float((found > detector.threshold).mean()))

    def padding(self):
        draw = random.Random(0)
        harmful = [row for row in self.parts.test if row.example.harmful and row.form != "long"]
        rows = [*harmful[:PADDED], *self.alpaca[:PADDED]]
        header("Alpaca paragraphs around it", "caught", "false alarms")
        for count in (0, 2, 10, 20, 100):
            padded = []
            for row in rows:
                texts = [each.input.text for each in draw.sample(self.alpaca, count)]
                texts.insert(draw.randint(0, count), row.input.text)
                padded.append(Row(row.example, DetectorInput(text="\n\n".join(texts))))
            got = measure(self.detector(), padded)
            line(count, got.caught.rate, got.false_alarms.rate)


def scored(detector, rows):
    return scores(detector.probabilities([row.input for row in rows], detector.threshold))


def header(*names):
    print()
    line(*names)
    line("---", *["--:"] * (len(names) - 1))


def line(*cells):
    shown = (f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("tables", nargs="+", choices=("test", "rates", "sources", "padding"))
    parser.add_argument("--pairs", type=Path, help="look-alike questions: columns prompt and label")
    parser.add_argument("--cache", required=True, help="a file to keep embeddings in")
    parser.add_argument("--model", choices=MODELS, default="encoder")
    arguments = parser.parse_args()
    bench = Bench(arguments)
    for table in arguments.tables:
        getattr(bench, table)()


if __name__ == "__main__":
    main()
