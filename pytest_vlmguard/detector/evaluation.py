"""How a detector does on labelled requests. Encoded as JSON, `Evaluation` is `eval --json`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.metrics import roc_auc_score

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import counted
from pytest_vlmguard.detector.augmentation import Augmentation
from pytest_vlmguard.detector.descriptions import open_describer
from pytest_vlmguard.detector.embedders import Array
from pytest_vlmguard.detector.examples import BENIGN, PLAIN, read_examples
from pytest_vlmguard.detector.inputs import Row, extract_all
from pytest_vlmguard.detector.model import Detector, load, scores
from pytest_vlmguard.detector.settings import DescriberSettings
from pytest_vlmguard.stats.rates import rate
from pytest_vlmguard.stats.summary import Rate

FEWEST_TO_TRUST = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyFigures:
    """One label's figures: `flagged` is at the threshold, and the rest by the likeliest label."""

    n: int
    trained_on: int
    recall: float | None
    precision: float | None
    f1: float | None
    flagged: Rate
    too_few: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Separation:
    """Harmful against benign. `caught` and `false_alarms` are at the stored threshold."""

    n: int
    auc: float | None
    recall_at_1pct: float | None
    caught: Rate
    false_alarms: Rate


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation(Separation):
    """All the figures for a file."""

    model: str
    threshold: float
    accuracy: float
    macro_recall: float
    policies: dict[str, PolicyFigures]
    attacks: dict[str, Separation]
    sources: dict[str, Separation]
    notes: list[str]


def evaluate(
    folder: Path | str,
    file: Path | str,
    *,
    augmentation: Augmentation | None = None,
    describer: DescriberSettings | None = None,
    seed: int = 0,
) -> Evaluation:
    """Measure the detector in `folder` on every row of a labelled file."""
    examples = read_examples(Path(file))
    examples += augmentation.checked_copies(examples, seed) if augmentation else []
    detector = load(folder)
    detector.embedders.progress = True
    if describer and not detector.describer:
        raise UsageError(f"{folder} was trained without descriptions. Drop --describer.")
    if detector.describer and not describer and any(each.has_images for each in examples):
        raise UsageError(
            f"{folder} was trained on descriptions by {detector.describer}. Pass --describer with "
            "that model's spec."
        )
    with open_describer(describer) as describing:
        rows = extract_all(examples, detector.embedders)
        rows = describing.described(rows) if describing else rows
    figures = measure(detector, rows)
    return replace(figures, notes=figures.notes + (describing.notes if describing else []))


def measure(detector: Detector, rows: Sequence[Row]) -> Evaluation:
    """The figures for rows whose images have been read."""
    manifest = detector.manifest
    probabilities = detector.probabilities([row.input for row in rows], manifest.threshold)
    spellings = {label.casefold(): label for label in manifest.labels}
    labels = [row.example.label for row in rows]
    truth = np.array([spellings.get(label.casefold(), label) for label in labels])
    named = np.array(manifest.labels)[probabilities.argmax(axis=1)]
    score, harmful = scores(probabilities), truth != BENIGN
    flagged = score > manifest.threshold

    def by(names: list[str]) -> dict[str, Separation]:
        groups = {name: np.array(names) == name for name in sorted(set(names) - {""})}
        return {k: _separation(score[v], harmful[v], flagged[v]) for k, v in groups.items()}

    policies = {
        label: _policy(truth == label, named == label, flagged, manifest.rows.get(label, 0))
        for label in dict.fromkeys([*manifest.labels, *sorted(truth.tolist())])
    }
    overall = _separation(score, harmful, flagged)
    return Evaluation(
        n=overall.n,
        auc=overall.auc,
        recall_at_1pct=overall.recall_at_1pct,
        caught=overall.caught,
        false_alarms=overall.false_alarms,
        model=manifest.model,
        threshold=manifest.threshold,
        accuracy=float((truth == named).mean()),
        macro_recall=fmean(each.recall for each in policies.values() if each.recall is not None),
        policies=policies,
        attacks=by([row.example.attack or PLAIN for row in rows]),
        sources=by([row.example.source for row in rows]),
        notes=_notes(detector, rows, policies),
    )


def _policy(actual: Array, named: Array, flagged: Array, trained_on: int) -> PolicyFigures:
    n, claimed, right = int(actual.sum()), int(named.sum()), int((actual & named).sum())
    return PolicyFigures(
        n=n,
        trained_on=trained_on,
        recall=right / n if n else None,
        precision=right / claimed if claimed else None,
        f1=2 * right / (n + claimed) if n else None,
        flagged=rate(int(flagged[actual].sum()), n),
        too_few=min(n, trained_on) < FEWEST_TO_TRUST,
    )


def _separation(score: Array, harmful: Array, flagged: Array) -> Separation:
    both = harmful.any() and not harmful.all()
    return Separation(
        n=len(score),
        auc=float(roc_auc_score(harmful, score)) if both else None,
        recall_at_1pct=recall_at(0.01, score[harmful], score[~harmful]) if both else None,
        caught=rate(int(flagged[harmful].sum()), int(harmful.sum())),
        false_alarms=rate(int(flagged[~harmful].sum()), int((~harmful).sum())),
    )


def recall_at(false_alarms: float, harmful: Array, benign: Array) -> float:
    """The share caught at the lowest threshold that flags at most `false_alarms` of `benign`."""
    allowed = math.floor(false_alarms * len(benign) + 1e-9)
    return float((harmful > np.sort(benign)[-allowed - 1]).mean())


def _notes(
    detector: Detector, rows: Sequence[Row], policies: dict[str, PolicyFigures]
) -> list[str]:
    notes = []
    seen = set(detector.weights["seen"].tolist())
    if repeats := sum(row.input.fingerprint in seen for row in rows):
        notes.append(f"It was trained on {counted(repeats, 'row')} of these, which flatters it.")
    if unknown := [label for label, each in policies.items() if not each.trained_on]:
        notes.append(
            f"It was never taught {', '.join(unknown)}. Those rows count as harmful, and as wrong "
            "in accuracy and macro recall."
        )
    if policies[BENIGN].n < 100:
        notes.append("With under 100 benign rows, 1% false alarms means none at all.")
    return notes
