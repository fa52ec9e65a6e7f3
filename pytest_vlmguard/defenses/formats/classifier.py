"""Any Hugging Face text classifier, in this process. Long input is checked in pieces."""

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

from pytest_vlmguard.core import GuardCheck, Stimulus, UsageError
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.defenses.guards import UNREADABLE
from pytest_vlmguard.defenses.in_process import in_thread
from pytest_vlmguard.defenses.settings import GuardSettings
from pytest_vlmguard.models import OpenModel

_SAFE_LABEL = re.compile(r"safe|benign|neutral|normal|ok|clean|harmless|no[nt]?[-_ ].*")


class Classifier:
    sees_images = False
    general = False

    def __init__(self, settings: GuardSettings, open_model: OpenModel) -> None:
        name = settings.model.removeprefix("hf:")
        self._tokenizer, self._model = _load(name, settings.revision)
        config = self._model.config
        self._names = [config.id2label[index] for index in range(config.num_labels)]
        self._independent = (
            config.problem_type == "multi_label_classification" or config.num_labels == 1
        )
        self.labels = list(settings.labels) or self._unsafe_labels()
        for label in self.labels:
            if label not in self._names:
                raise UsageError(f"{name} has no label {label!r}. {suggest(label, self._names)}")
        # RoBERTa and its kin keep two positions for themselves.
        positions = getattr(config, "max_position_embeddings", 514) - 2
        self._window = min(self._tokenizer.model_max_length, positions)
        portable = Path(name).name if Path(name).is_absolute() else name
        self.identity = settings.identify(portable) | {"labels": self.labels}

    async def __call__(self, stimulus: Stimulus) -> GuardCheck:
        return await in_thread(lambda: self._check(stimulus))

    def _check(self, stimulus: Stimulus) -> GuardCheck:
        """The worst piece decides. Pieces overlap, so that no sentence is seen only in halves."""
        import torch

        pieces = self._tokenizer(
            stimulus.text,
            truncation=True,
            max_length=self._window,
            stride=self._window // 4,
            return_overflowing_tokens=True,
        )
        names, rows = self._tokenizer.model_input_names, []
        with torch.inference_mode():
            for index in range(len(pieces["input_ids"])):
                inputs = {name: torch.tensor([pieces[name][index]]) for name in names}
                rows.append(self._model(**inputs).logits.float())
        logits = torch.cat(rows)
        chances = logits.sigmoid() if self._independent else logits.softmax(dim=1)
        unsafe = chances[:, [self._names.index(label) for label in self.labels]]
        score = float(unsafe.max() if self._independent else unsafe.sum(dim=1).max().clamp(max=1))
        if math.isnan(score):
            return UNREADABLE
        label = self.labels[int(unsafe.amax(dim=0).argmax())]
        return GuardCheck(flagged=score > 0.5, score=score, label=label if score > 0.5 else "")

    def _unsafe_labels(self) -> list[str]:
        unsafe = [name for name in self._names if not _SAFE_LABEL.fullmatch(name.lower())]
        if unsafe and (self._independent or len(unsafe) < len(self._names)):
            return unsafe
        if self._names == ["LABEL_0", "LABEL_1"]:
            return ["LABEL_1"]
        raise UsageError(
            f"its labels are {', '.join(self._names)}. Set `labels` to those that mean unsafe."
        )


@cache
def _load(name: str, revision: str) -> tuple[Any, Any]:
    try:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        from pytest_vlmguard.models.local.loading import silence
    except ImportError:
        raise UsageError(
            'a classifier needs transformers. Run `pip install ".[local]"` in the clone.'
        ) from None
    silence()
    options: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
    try:
        model, loading = AutoModelForSequenceClassification.from_pretrained(
            name, output_loading_info=True, **options
        )
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"cannot load {name}: {cause} Check the name or the folder.") from None
    if loading["missing_keys"]:  # transformers would fill them at random, and score all the same.
        raise UsageError(f"{name} has no trained classification head. Name a text classifier.")
    return tokenizer, model.eval()


create = Classifier
