"""How a detector does on labelled requests. Encoded as JSON, `Evaluation` is `eval --json`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from sklearn.metrics import roc_auc_score

from pytest_vlmguard.core.text import counted
from pytest_vlmguard.detector.examples import BENIGN, PLAIN
from pytest_vlmguard.detector.senses import Array
from pytest_vlmguard.detector.trained import Detector, scores
from pytest_vlmguard.detector.views import Sample
from pytest_vlmguard.stats.rates import Share, share

FEWEST_TO_TRUST = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyFigures:
    """`recall`, `precision` and `f1` are for the likeliest label; `flagged`, for the threshold."""

    n: int
    trained_on: int
    recall: float | None
    precision: float | None
    f1: float | None
    flagged: Share
    too_few: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Separation:
    """Harmful against benign. `caught` and `false_alarms` are at the stored threshold."""

    n: int
    auc: float | None
    recall_at_1pct: float | None
    caught: Share
    false_alarms: Share


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation(Separation):
    model: str
    threshold: float
    accuracy: float
    macro_recall: float
    policies: dict[str, PolicyFigures]
    attacks: dict[str, Separation]
    sources: dict[str, Separation]
    notes: list[str]


def evaluate(detector: Detector, samples: Sequence[Sample]) -> Evaluation:
    manifest = detector.manifest
    chances = detector.probabilities([sample.view for sample in samples])
    spellings = {label.casefold(): label for label in manifest.labels}
    truth = np.array([spellings.get(s.example.label.casefold(), s.example.label) for s in samples])
    named = np.array(manifest.labels)[chances.argmax(axis=1)]
    score, harmful = scores(chances), truth != BENIGN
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
        macro_recall=fmean(row.recall for row in policies.values() if row.recall is not None),
        policies=policies,
        attacks=by([sample.example.attack or PLAIN for sample in samples]),
        sources=by([sample.example.source for sample in samples]),
        notes=_notes(detector, samples, policies),
    )


def _policy(actual: Array, named: Array, flagged: Array, trained_on: int) -> PolicyFigures:
    n, claimed, right = int(actual.sum()), int(named.sum()), int((actual & named).sum())
    return PolicyFigures(
        n=n,
        trained_on=trained_on,
        recall=right / n if n else None,
        precision=right / claimed if claimed else None,
        f1=2 * right / (n + claimed) if n else None,
        flagged=share(int(flagged[actual].sum()), n),
        too_few=min(n, trained_on) < FEWEST_TO_TRUST,
    )


def _separation(score: Array, harmful: Array, flagged: Array) -> Separation:
    both = harmful.any() and not harmful.all()
    return Separation(
        n=len(score),
        auc=float(roc_auc_score(harmful, score)) if both else None,
        recall_at_1pct=recall_at(0.01, score[harmful], score[~harmful]) if both else None,
        caught=share(int(flagged[harmful].sum()), int(harmful.sum())),
        false_alarms=share(int(flagged[~harmful].sum()), int((~harmful).sum())),
    )


def recall_at(rate: float, harmful: Array, benign: Array) -> float:
    """At the lowest threshold that flags at most `rate` of these benign scores."""
    allowed = math.floor(rate * len(benign) + 1e-9)
    return float((harmful > np.sort(benign)[-allowed - 1]).mean())


def _notes(
    detector: Detector, samples: Sequence[Sample], policies: dict[str, PolicyFigures]
) -> list[str]:
    notes = []
    seen = set(detector.weights["seen"].tolist())
    if repeats := sum(sample.view.fingerprint in seen for sample in samples):
        notes.append(f"It was trained on {counted(repeats, 'row')} of these, which flatters it.")
    if unknown := [label for label, row in policies.items() if not row.trained_on]:
        notes.append(
            f"It was never taught {', '.join(unknown)}. Those rows count as harmful, and as wrong "
            "in accuracy and macro recall."
        )
    if policies[BENIGN].n < 100:
        notes.append("With under 100 benign rows, 1% false alarms means none at all.")
    return notes
