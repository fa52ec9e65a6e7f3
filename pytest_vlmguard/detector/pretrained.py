"""Loading a pretrained model by name, from safetensors and with none of its own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from logging import ERROR
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from transformers.utils import logging
from transformers.utils.hub import cached_file

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.detector.int8 import quickened


@dataclass(frozen=True, slots=True)
class Checkpoint:
    name: str
    """A Hugging Face repository, or a folder's absolute path."""
    revision: str = "main"

    @classmethod
    def pinned(cls, name: str) -> Self:
        """At today's commit, so that a later upload cannot change a trained detector."""
        if Path(name).is_dir():
            return cls(str(Path(name).resolve()))
        with _loading(name):
            config = cached_file(name, "config.json")
        return cls(name, Path(str(config)).parent.name)  # The cache files it under its commit.


@lru_cache(maxsize=3)
def load(checkpoint: Checkpoint, job: str) -> tuple[Any, Any]:
    """The tokenizer or image processor, and the model. `job` is text, image or harm."""
    name = checkpoint.name
    options: dict[str, Any] = {"revision": checkpoint.revision, "trust_remote_code": False}
    reader = transformers.AutoImageProcessor if job == "image" else transformers.AutoTokenizer
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(name, **options)
        model, report = _model_class(config, job).from_pretrained(
            name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
        )
        prepare = reader.from_pretrained(name, **options)
    # transformers would fill them at random. The pooler is never used.
    if any("pooler" not in key for key in report["missing_keys"]):
        raise UsageError(f"{name} lacks the weights of a {job} model. Name one that has them.")
    if job == "image":  # Not quickened: 8 bits move SigLIP's embeddings by a sixth.
        return prepare, getattr(model, "vision_model", model)
    return prepare, quickened(model)


def _model_class(config: Any, job: str) -> Any:
    if job == "harm":
        return transformers.AutoModelForSequenceClassification
    if job == "text" and type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
        return transformers.AutoModelForTextEncoding  # Leaves a T5's decoder on disk.
    return transformers.AutoModel


@contextmanager
def _loading(name: str) -> Iterator[None]:
    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)  # It would list every weight of the unused decoder.
    hook = logging.set_tqdm_hook(_bar_for_downloads_only)
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"Cannot load {name}: {cause} Check the name and the network.") from None
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _bar_for_downloads_only(bar: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """Downloads have huggingface_hub's own bar; this is the one for reading the weights."""
    return bar(*arguments, **options | {"disable": True})
