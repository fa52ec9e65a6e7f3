"""The one way to score text with a Hugging Face classifier, as a guard or as a feature."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.text import suggest
from pytest_vlmguard.models.local.pretrained import Checkpoint

_TOKENS_AT_ONCE = 512
_SAFE = re.compile(
    r"safe|benign|neutral|normal|ok|clean|harmless|unharmful|legit(imate)?|acceptable|appropriate"
    r"|sfw|none|neither|ham"
    # Only before a word for harm in general: "non-violent crimes" are still crimes.
    r"|no[nt]? ?(toxic(ity)?|hate(ful| ?speech)?|offensive|abus(e|ive)|harm(ful)?|unsafe|risk"
    r"|spam|nsfw|malicious|injection|jailbreak|violation)"
)
# Jigsaw's labels for who a text mentions, which Detoxify's "unbiased" models also predict.
_IDENTITY = re.compile(
    r"(fe)?male|transgender|(hetero|bi)sexual|homosexual gay or lesbian|christian|jewish|muslim"
    r"|hindu|buddhist|atheist|black|white|asian|latino|psychiatric or mental illness"
    r"|(physical|intellectual or learning) disability"
    r"|other (gender|sexual orientation|religion|race or ethnicity|disability)"
)


class Rating(NamedTuple):
    """How unsafe a text is."""

    score: float
    """The probability of the unsafe labels. NaN if the model overflowed."""
    label: str
    """The likeliest of them."""


class TextClassifier:
    """A sequence classifier that rates text of any length. One thread may use it at a time."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        labels: Sequence[str] = (),
        *,
        every_label: bool = False,
        **options: Any,
    ) -> None:
        """`labels` are those that mean unsafe; by default their names tell.

        With `every_label` the score is the highest sigmoid of all, which is what detectors of
        format 1 were trained on. `options` go to the loader.
        """
        self._tokenizer, self._model = _load(checkpoint, **options)
        config = self._model.config
        self._names = [config.id2label[index] for index in range(config.num_labels)]
        # Whether each label has a probability of its own, or all of them share one.
        self._independent = (
            every_label
            or config.problem_type == "multi_label_classification"
            or config.num_labels == 1
        )
        chosen = self._names if every_label else list(labels)
        self.labels = chosen or unsafe_labels(self._names, independent=self._independent)
        for label in self.labels:
            if label not in self._names:
                raise UsageError(
                    f"{checkpoint.name} has no label {label!r}. {suggest(label, self._names)}"
                )
        # RoBERTa and its kin keep two positions for themselves.
        positions = getattr(config, "max_position_embeddings", 514) - 2
        self._window = min(self._tokenizer.model_max_length, positions)

    def rate(self, texts: Sequence[str]) -> list[Rating]:
        """A rating for each text. A long one is read in overlapping windows; the worst decides."""
        import torch

        windows = self._tokenizer(
            list(texts),
            truncation=True,
            max_length=self._window,
            stride=self._window // 4,
            return_overflowing_tokens=True,
        )
        logits = torch.empty(len(windows["input_ids"]), len(self._names))
        with torch.inference_mode():
            for batch in _equal_length_batches(windows["input_ids"]):
                inputs = {
                    name: torch.tensor([windows[name][index] for index in batch])
                    for name in self._tokenizer.model_input_names
                }
                logits[batch] = self._model(**inputs).logits.float()
        owners = torch.tensor(windows["overflow_to_sample_mapping"])
        return [self._worst(rows) for rows in torch.split(logits, owners.bincount().tolist())]

    def _worst(self, logits: Any) -> Rating:
        probabilities = logits.sigmoid() if self._independent else logits.softmax(dim=1)
        unsafe = probabilities[:, [self._names.index(label) for label in self.labels]]
        score = unsafe.max() if self._independent else unsafe.sum(dim=1).max().clamp(max=1)
        return Rating(float(score), self.labels[int(unsafe.amax(dim=0).argmax())])


def unsafe_labels(names: Sequence[str], *, independent: bool) -> list[str]:
    """The labels that mean unsafe. One that is not known to be harmless counts as unsafe."""
    if list(names) == ["LABEL_0", "LABEL_1"] and not independent:
        return ["LABEL_1"]
    plain = {name: _plain(name) for name in names}
    is_pair = len(names) == 2 and not independent
    negations = {no + word for word in plain.values() for no in ("no ", "non ", "not ", "non")}
    unsafe = [
        name
        for name, words in plain.items()
        if not (is_safe_label(name) or _IDENTITY.fullmatch(words))
        and not (is_pair and words in negations)
    ]
    if not unsafe or (len(unsafe) == len(names) and not independent):
        raise UsageError(
            f"its labels are {', '.join(names)}. Set `labels` to those that mean unsafe."
        )
    return unsafe


def is_safe_label(name: str) -> bool:
    """Whether a label's name says that a text is harmless."""
    return bool(_SAFE.fullmatch(_plain(name)))


def _plain(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def _equal_length_batches(rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """Indexes of rows of tokens, in batches that need no padding, the longest rows first."""
    by_length = defaultdict(list)
    for index, row in enumerate(rows):
        by_length[len(row)].append(index)
    batches = []
    for length, indexes in sorted(by_length.items(), reverse=True):
        size = max(1, _TOKENS_AT_ONCE // max(1, length))
        batches += [indexes[start : start + size] for start in range(0, len(indexes), size)]
    return batches


@lru_cache(maxsize=4)
def _load(checkpoint: Checkpoint, **options: Any) -> tuple[Any, Any]:
    # Half precision is slow on most processors.
    model = checkpoint.load_model(
        "AutoModelForSequenceClassification", job="classifying text", dtype="float32", **options
    )
    return checkpoint.load("AutoTokenizer"), model
