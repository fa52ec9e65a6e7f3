"""The pre-generation detector: a classifier that users train on their own prompts."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_vlmguard.core import UsageError

if TYPE_CHECKING:
    from pytest_vlmguard.detector.trained import Detector

_NEEDS = ("onnxruntime", "rapidocr", "sklearn", "torch", "transformers")
if _missing := [name for name in _NEEDS if find_spec(name) is None]:
    raise UsageError(
        f"The detector needs {', '.join(_missing)}. "
        'Run `pip install ".[detector]"` in your clone of pytest-vlmguard.'
    )


def load(folder: Path | str) -> "Detector":
    """Open a folder that `vlmguard detector train` wrote. It runs no code from that folder."""
    from pytest_vlmguard.detector.trained import Detector  # Late: it brings in torch.

    return Detector.load(Path(folder))
