"""From a file of labelled requests to a detector and its threshold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import counted, suggest
from pytest_vlmguard.detector import storage
from pytest_vlmguard.detector.augmentation import Augmentation
from pytest_vlmguard.detector.budget import sampled_for_testing, within_budget
from pytest_vlmguard.detector.classifiers import CLASSIFIERS
from pytest_vlmguard.detector.classifiers.training_set import TrainingSet
from pytest_vlmguard.detector.descriptions import open_describer
from pytest_vlmguard.detector.embedders import Checkpoints, Embedders, text_embedder
from pytest_vlmguard.detector.evaluation import Evaluation, measure
from pytest_vlmguard.detector.examples import BENIGN, Example, read_examples
from pytest_vlmguard.detector.inputs import Row, extract_all
from pytest_vlmguard.detector.model import Detector
from pytest_vlmguard.detector.settings import DescriberSettings, TrainingSettings
from pytest_vlmguard.detector.splits import Split, split
from pytest_vlmguard.detector.threshold import calibrated, rows_needed
from pytest_vlmguard.models.local.pretrained import Checkpoint

_LOPSIDED = 20
_SLOW_PARAMETERS = 50_000_000  # A smaller text embedder can read every passage in time.


@dataclass(frozen=True, slots=True, kw_only=True)
class Training:
    """What `train` made and found."""

    detector: Detector
    rows: dict[str, int]
    """How many rows went to `train`, `validation` and `test`, and were `left_out`."""
    test: Evaluation | None
    notes: list[str]
    """What in the data makes the detector less than it seems."""


def train(
    file: Path | str,
    out: Path | str,
    settings: TrainingSettings | None = None,
    *,
    augmentation: Augmentation | None = None,
    describer: DescriberSettings | None = None,
) -> Training:
    """Train a detector on a labelled file, save it in the folder `out`, and test it.

    Raises `UsageError` for a fault in the file or the settings, where it can before any long work.
    """
    settings, augmentation = settings or TrainingSettings(), augmentation or Augmentation()
    examples = read_examples(Path(file))
    _check_labels(examples)
    _check_sources(examples, settings.hold_out, file)
    copies = augmentation.checked_copies(examples, settings.seed)
    has_images = any(example.has_images for example in (*examples, *copies))
    if describer and not has_images:
        raise UsageError("There is no image to describe. Add an image column, or drop --describer.")
    storage.claim(Path(out))
    embedders = Embedders(checkpoints_for(settings, has_images), storage.FORMAT, progress=True)
    embedders.load()
    with open_describer(describer) as describing:
        parts = split(extract_all(examples, embedders), settings.seed, settings.hold_out)
        parts = sampled_for_testing(parts, settings) if settings.model == "encoder" else parts
        parts = augmented(parts, augmentation, embedders, settings.seed)
        if describing:
            parts = parts.changed(lambda rows, _: describing.described(rows))
    detector = fit(parts, embedders, settings, describing.name if describing else "")
    detector.save(Path(out))
    test = measure(detector, parts.test) if parts.test else None
    embedders.progress = False
    return Training(
        detector=detector,
        rows={
            "train": sum(detector.manifest.rows.values()),
            "validation": len(parts.validation),
            "test": len(parts.test),
            "left_out": len(parts.straddling) + len(parts.overlapping),
        },
        test=test,
        notes=_notes(parts, detector.manifest) + (describing.notes if describing else []),
    )


def checkpoints_for(settings: TrainingSettings, has_images: bool) -> Checkpoints:
    """The pretrained models that the settings call for, each at today's commit."""
    if settings.model != "encoder":
        return Checkpoints(harm=Checkpoint(settings.harm_model).pinned())
    text = Checkpoint(settings.text_encoder).pinned()
    is_slow = text_embedder(text, storage.FORMAT).parameters > _SLOW_PARAMETERS
    return Checkpoints(
        text=text,
        triage=Checkpoint(settings.triage_encoder).pinned() if is_slow else None,
        image=Checkpoint(settings.image_encoder).pinned() if has_images else None,
    )


def augmented(parts: Split, augmentation: Augmentation, embedders: Embedders, seed: int) -> Split:
    """The split with attacked copies. They are made last, so each stays in its original's part."""

    def with_copies(rows: list[Row], share: float) -> list[Row]:
        copies = augmentation.copies([row.example for row in rows], seed, share)
        return rows + extract_all(copies, embedders)

    return parts.changed(with_copies)


def fit(
    parts: Split, embedders: Embedders, settings: TrainingSettings, describer: str = ""
) -> Detector:
    """A detector that has learnt the training part, with a threshold from the validation part."""
    rows = parts.train
    if settings.model == "encoder":
        rows = within_budget(rows, settings.max_characters, settings.seed)
    counts = Counter(row.example.label for row in rows)
    benign = [row.input for row in parts.validation if not row.example.harmful]
    if not benign or BENIGN not in counts or len(counts) < 2:
        raise UsageError(
            "Too few different requests to train on some and choose a threshold on others. "
            "Add more of both classes; near-duplicates count as one."
        )
    labels = (BENIGN, *sorted(counts.keys() - {BENIGN}))
    data = TrainingSet.of(rows, labels, settings.seed)
    weights = CLASSIFIERS[settings.model].fit(data, embedders)
    weights |= embedders.signatures() | {"seen": data.fingerprints}
    manifest = storage.Manifest(
        model=settings.model,
        labels=labels,
        threshold=0,
        false_alarms=settings.false_alarms,
        encoders=embedders.checkpoints,
        describer=describer,
        seed=settings.seed,
        rows={label: counts[label] for label in labels},
    )
    return calibrated(Detector(manifest, weights, embedders), benign, data.is_large)


def _check_labels(examples: Sequence[Example]) -> None:
    labels = {example.label for example in examples}
    if BENIGN not in labels:
        raise UsageError(
            f"No row is labelled {BENIGN}; the labels are {', '.join(sorted(labels)[:20])}. "
            f"Give harmless prompts the label {BENIGN}."
        )
    if len(labels) == 1:
        raise UsageError(f"Every row is {BENIGN}. Add harmful prompts, labelled by policy.")


def _check_sources(examples: Sequence[Example], held_out: Sequence[str], file: object) -> None:
    sources = sorted({example.source for example in examples} - {""})
    for source in held_out:
        if source not in sources:
            fix = suggest(source, sources) if sources else "Add a source column."
            raise UsageError(f"{file} has no source {source!r}. {fix}")


def _notes(parts: Split, manifest: storage.Manifest) -> list[str]:
    notes = []
    if unread := len(parts.train) - sum(manifest.rows.values()):
        notes.append(
            f"To save time, {counted(unread, 'training row')} of the commonest kinds went unread. "
            "Raise --max-characters to use more."
        )
    benign = sum(not row.example.harmful for row in parts.validation)
    if benign < (needed := rows_needed(manifest.false_alarms)):
        notes.append(
            f"That rate takes {needed:,} benign validation rows and there were {benign:,}, so "
            "there may be many more false alarms. Add benign rows."
        )
    if parts.unread:
        notes.append(
            f"To save time, {counted(len(parts.unread), 'validation or test row')} of the "
            "commonest labels went unread."
        )
    if parts.straddling:
        notes.append(
            f"Left out {counted(len(parts.straddling), 'row')} whose request and template fell in "
            "different parts of the split."
        )
    if parts.overlapping:
        notes.append(
            f"Left out {counted(len(parts.overlapping), 'row')} so that the held-out sources share "
            "no request, template or image with the others."
        )
    forms = Counter((row.form, row.example.harmful) for row in parts.train)
    return notes + [
        f"Of the rows in {form} form, {count:,} are harmful and {forms[form, False]:,} benign, so "
        "the form itself may be flagged. Add benign rows in that form."
        for (form, harmful), count in forms.items()
        if harmful and count >= _LOPSIDED * max(1, forms[form, False])
    ]
