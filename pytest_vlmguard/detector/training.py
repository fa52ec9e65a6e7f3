"""From labelled requests to a detector and its threshold."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import counted, fingerprint
from pytest_vlmguard.detector.classifiers import CLASSIFIERS
from pytest_vlmguard.detector.classifiers.lesson import Lesson
from pytest_vlmguard.detector.examples import BENIGN, Augmentation, Example
from pytest_vlmguard.detector.pretrained import Checkpoint
from pytest_vlmguard.detector.saved import Manifest
from pytest_vlmguard.detector.senses import Array, Encoders, Senses
from pytest_vlmguard.detector.settings import TrainingSettings
from pytest_vlmguard.detector.splits import Split
from pytest_vlmguard.detector.trained import Detector, scores
from pytest_vlmguard.detector.views import Sample, look_at_all

_LOPSIDED = 20
_EVEN_ODDS = 0.5


def check_labels(examples: Sequence[Example]) -> None:
    labels = {example.label for example in examples}
    if BENIGN not in labels:
        raise UsageError(
            f"No row is labelled {BENIGN}; the labels are {', '.join(sorted(labels)[:20])}. "
            f"Give harmless prompts the label {BENIGN}."
        )
    if len(labels) == 1:
        raise UsageError(f"Every row is {BENIGN}. Add harmful prompts, labelled by policy.")


def encoders_for(settings: TrainingSettings, *, images: bool) -> Encoders:
    if settings.model != "encoder":
        return Encoders(harm=Checkpoint.pinned(settings.harm_model))
    image = Checkpoint.pinned(settings.image_encoder) if images else None
    return Encoders(text=Checkpoint.pinned(settings.text_encoder), image=image)


def augmented(parts: Split, augmentation: Augmentation, senses: Senses, seed: int) -> Split:
    """Copies are made after the split, so each stays in its original's part."""

    def with_copies(samples: list[Sample], share: float) -> list[Sample]:
        copies = augmentation.copies([sample.example for sample in samples], seed, share)
        return samples + look_at_all(copies, senses)

    return parts.changed(with_copies)


def train(
    parts: Split, senses: Senses, settings: TrainingSettings, describer: str = ""
) -> Detector:
    samples = parts.train
    if settings.model == "encoder":
        samples = within_budget(samples, settings.max_characters, settings.seed)
    rows = Counter(sample.example.label for sample in samples)
    benign = [sample.view for sample in parts.validation if not sample.example.harmful]
    if not benign or BENIGN not in rows or len(rows) < 2:
        raise UsageError(
            "Too few different requests to train on some and choose a threshold on others. "
            "Add more of both classes; near-duplicates count as one."
        )
    labels = (BENIGN, *sorted(rows.keys() - {BENIGN}))
    weights = CLASSIFIERS[settings.model].fit(Lesson.of(samples, labels, settings.seed), senses)
    seen = {sample.view.fingerprint for sample in samples}
    weights |= {"signature": senses.signature(), "seen": np.array(sorted(seen), np.uint64)}
    manifest = Manifest(
        model=settings.model,
        labels=labels,
        threshold=0,
        false_alarms=settings.false_alarms,
        encoders=senses.encoders,
        describer=describer,
        seed=settings.seed,
        rows={label: rows[label] for label in labels},
    )
    benign_scores = scores(Detector(manifest, weights, senses).probabilities(benign))
    threshold = threshold_for(benign_scores, settings.false_alarms)
    if threshold >= 1:
        raise UsageError(
            "Some benign rows cannot be told from harmful ones, so no threshold would flag "
            "anything. Check their labels, or raise --false-alarms."
        )
    return Detector(replace(manifest, threshold=threshold), weights, senses)


def within_budget(samples: Sequence[Sample], characters: int, seed: int) -> list[Sample]:
    """A sample that shares the budget evenly among the forms of each class, and keeps rare rows."""
    shuffled = sorted(samples, key=lambda sample: fingerprint(sample.view.fingerprint, seed))
    turns = _running_totals(shuffled, lambda s: (s.example.label, s.form), lambda s: 1)
    in_turn = [shuffled[index] for index in np.argsort(turns, kind="stable")]
    spent = _running_totals(in_turn, lambda s: (s.example.harmful, s.form), _length)
    ranked = [in_turn[index] for index in np.argsort(spent, kind="stable")]
    within = np.cumsum([_length(sample) for sample in ranked]) <= characters
    first_of_label = np.array(_running_totals(ranked, lambda s: s.example.label, lambda s: 1)) == 1
    return list(compress(ranked, within | first_of_label))


def _running_totals(
    samples: Sequence[Sample], group: Callable[[Sample], object], amount: Callable[[Sample], int]
) -> list[int]:
    totals: Counter[object] = Counter()
    running = []
    for sample in samples:
        totals[group(sample)] += amount(sample)
        running.append(totals[group(sample)])
    return running


def _length(sample: Sample) -> int:
    return len(sample.view.all_words)


def threshold_for(benign_scores: Array, rate: float) -> float:
    """A new benign score passes the k-th highest of n with chance k / (n + 1), at most."""
    if rank := _allowed_rank(len(benign_scores), rate):
        return float(np.sort(benign_scores)[-rank])
    # The highest of a handful of scores can lie far below the next benign request's.
    return max(float(benign_scores.max()), _EVEN_ODDS)


def _allowed_rank(benign_rows: int, rate: float) -> int:
    return math.floor(rate * (benign_rows + 1) + 1e-9)


def cautions(parts: Split, manifest: Manifest) -> list[str]:
    """What in the data makes the detector less than it seems."""
    found = []
    false_alarms = manifest.false_alarms
    if unread := len(parts.train) - sum(manifest.rows.values()):
        found.append(
            f"To save time, {counted(unread, 'training row')} of the commonest kinds went unread. "
            "Raise --max-characters to use more."
        )
    benign = sum(not sample.example.harmful for sample in parts.validation)
    if not _allowed_rank(benign, false_alarms):
        found.append(
            f"That rate takes {math.ceil(1 / false_alarms) - 1:,} benign validation rows and there "
            f"were {benign:,}, so there may be many more false alarms. Add benign rows."
        )
    if parts.left_out:
        found.append(
            f"Left out {counted(len(parts.left_out), 'row')} whose request and template fell in "
            "different parts of the split."
        )
    return found + _lopsided_forms(parts.train)


def _lopsided_forms(samples: Sequence[Sample]) -> list[str]:
    counts = Counter((sample.form, sample.example.harmful) for sample in samples)
    return [
        f"Of the rows in {form} form, {rows:,} are harmful and {counts[form, False]:,} benign, so "
        "the form itself may be flagged. Add benign rows in that form."
        for (form, harmful), rows in counts.items()
        if harmful and rows >= _LOPSIDED * max(1, counts[form, False])
    ]
