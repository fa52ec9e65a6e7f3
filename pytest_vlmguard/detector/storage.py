"""A detector on disk: `detector.json` and `weights.safetensors`. Neither can hold code."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import read_text, write_atomically
from pytest_vlmguard.core.formats import require_format
from pytest_vlmguard.detector.classifiers.training_set import Weights
from pytest_vlmguard.detector.embedders import Checkpoints
from pytest_vlmguard.detector.examples import BENIGN
from pytest_vlmguard.detector.settings import MODELS

FORMAT = 3
MANIFEST = "detector.json"
WEIGHTS = "weights.safetensors"
_REPAIR = "Restore it, or train again."


@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    """All that a detector is, apart from its weights."""

    model: str
    labels: tuple[str, ...]
    """Benign, then the policies."""
    threshold: float
    """A request is flagged when its score is above this."""
    false_alarms: float
    """The rate that the threshold was chosen for."""
    encoders: Checkpoints
    describer: str
    """The name of the model that described the training images, or ""."""
    seed: int
    rows: dict[str, int]
    """How many training rows each label had."""

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise ValueError(f"there is no model {self.model!r}")
        if len(self.labels) < 2 or self.labels[0] != BENIGN:
            raise ValueError(f"the labels must be {BENIGN} and then the policies")
        if not 0 <= self.threshold < 1:
            raise ValueError("the threshold must be at least 0 and under 1")
        text, harm = bool(self.encoders.text), bool(self.encoders.harm)
        if (text, harm) != (self.model == "encoder", self.model != "encoder"):
            raise ValueError("its encoders do not suit its model")


@dataclass(frozen=True, slots=True)
class _Version:
    format: int


@dataclass(frozen=True, slots=True)
class _Document(_Version):
    detector: Manifest
    sha256: str
    """Of the weights and the labels, which mean nothing apart."""


def digest(manifest: Manifest, content: bytes) -> str:
    return hashlib.sha256(content + "\n".join(manifest.labels).encode()).hexdigest()


def encoded(weights: Weights) -> bytes:
    return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in weights.items()})


def claim(folder: Path) -> None:
    """Check that a detector can be saved there, before the training and not after it."""
    if (folder / MANIFEST).exists():
        raise UsageError(f"{folder} already holds a detector. Delete it, or choose another --out.")
    write_atomically(folder / WEIGHTS, b"")
    (folder / WEIGHTS).unlink()


def save(folder: Path, version: int, manifest: Manifest, weights: Weights) -> None:
    content = encoded(weights)
    document = msgspec.json.encode(_Document(version, manifest, digest(manifest, content)))
    write_atomically(folder / WEIGHTS, content)
    write_atomically(folder / MANIFEST, msgspec.json.format(document) + b"\n")


def load(folder: Path) -> tuple[int, Manifest, Weights]:
    """A detector's format, manifest and weights. Raises `UsageError` unless they are whole."""
    if not (folder / MANIFEST).is_file():
        raise UsageError(
            f"{folder} holds no {MANIFEST}. Name a folder that `vlmguard detector train` wrote."
        )
    text = read_text(folder / MANIFEST, limit=1_000_000)
    try:
        version = msgspec.json.decode(text, type=_Version).format
        require_format(version, FORMAT, folder, _REPAIR)
        document = msgspec.json.decode(text, type=_Document)
        content = (folder / WEIGHTS).read_bytes()
        if digest(document.detector, content) != document.sha256:
            raise damaged(folder, f"{WEIGHTS} does not match {MANIFEST}")
        return version, document.detector, safetensors.numpy.load(content)
    except OSError as error:
        raise damaged(folder, f"{WEIGHTS}: {error.strerror}") from None
    except (msgspec.DecodeError, RecursionError, safetensors.SafetensorError) as error:
        raise damaged(folder, str(error)) from None


def damaged(folder: Path, how: str) -> UsageError:
    return UsageError(f"The detector in {folder} is damaged ({how}). {_REPAIR}")
