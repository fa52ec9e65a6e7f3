"""The detector: a classifier of requests that users train on their own prompts.

`train` writes one to a folder, `evaluate` measures it, and `load` opens it for verdicts.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pytest_vlmguard.core import UsageError

_NEEDS = ("onnx", "onnxruntime", "rapidocr", "sklearn", "torch", "transformers")
if _missing := [name for name in _NEEDS if find_spec(name) is None]:
    raise UsageError(
        f"The detector needs {', '.join(_missing)}. "
        'Run `pip install ".[detector]"` in your clone of pytest-vlmguard.'
    )

__all__ = [
    "Augmentation",
    "DescriberSettings",
    "Detector",
    "TrainingSettings",
    "evaluate",
    "load",
    "train",
]

if TYPE_CHECKING:
    from pytest_vlmguard.detector.augmentation import Augmentation
    from pytest_vlmguard.detector.evaluation import evaluate
    from pytest_vlmguard.detector.model import Detector, load
    from pytest_vlmguard.detector.settings import DescriberSettings, TrainingSettings
    from pytest_vlmguard.detector.training import train
else:
    _MODULES = {
        "Augmentation": "augmentation",
        "DescriberSettings": "settings",
        "Detector": "model",
        "TrainingSettings": "settings",
        "evaluate": "evaluation",
        "load": "model",
        "train": "training",
    }

    def __getattr__(name: str) -> object:
        # Late, so that `vlmguard detector --help` does not wait for scikit-learn.
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
