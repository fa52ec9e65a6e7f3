"""Loading a chat model for `hf:`."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, get_ident
from typing import Any

import torch
import transformers
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
from transformers.utils.import_utils import is_torchvision_available

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.models.local.pretrained import Checkpoint
from pytest_vlmguard.models.local.worker import Stopped, Weights


@dataclass(frozen=True, slots=True)
class Loaded:
    """A chat model, with what prepares its input."""

    name: str
    model: Any
    tokenizer: Any
    processor: Any
    """None for a text-only model."""

    @property
    def image_options(self) -> frozenset[str]:
        known = getattr(getattr(self.processor, "image_processor", None), "valid_kwargs", None)
        return frozenset(getattr(known, "__annotations__", ()))

    @property
    def number_format(self) -> str:
        return str(self.model.dtype).removeprefix("torch.")

    @property
    def context(self) -> int | None:
        return getattr(self.model.config.get_text_config(), "max_position_embeddings", None)

    @property
    def end_tokens(self) -> set[int]:
        listed = self.model.generation_config.eos_token_id
        ends = [*(listed if isinstance(listed, list) else [listed]), self.tokenizer.eos_token_id]
        return {token for token in ends if token is not None}


def load(weights: Weights, stopping: Event) -> Loaded:
    """A chat model on the best device.

    Once `stopping` is set, loading or running raises `Stopped`.
    """
    # Generation warns of settings that the user did not choose.
    logging.getLogger("transformers").setLevel(logging.ERROR)
    checkpoint = Checkpoint(weights.name, weights.revision or "main")
    config = checkpoint.load("AutoConfig")
    sees = config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    processor = _load_processor(checkpoint, config) if sees else None
    tokenizer = processor.tokenizer if processor else checkpoint.load("AutoTokenizer")
    tokenizer.padding_side = "left"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    device = torch.accelerator.current_accelerator(check_available=True)
    with _interrupted_between_weights(stopping):
        model = checkpoint.load_model(
            "AutoModelForImageTextToText" if sees else "AutoModelForCausalLM",
            job="writing text",
            dtype=best_dtype(device) if weights.dtype == "auto" else weights.dtype,
        )
    _interrupt_between_layers(model, stopping)
    return Loaded(weights.name, model.to(device or "cpu"), tokenizer, processor)


def _load_processor(checkpoint: Checkpoint, config: Any) -> Any:
    """Qwen's and InternVL's processors need torchvision only for video, which is never sent."""
    try:
        return checkpoint.load("AutoProcessor")
    except UsageError:
        full: Any = transformers.PROCESSOR_MAPPING.get(type(config), None)
        parts = full.get_attributes() if full else []
        if parts[-1:] != ["video_processor"] or is_torchvision_available():
            raise
    without_video = {"get_attributes": classmethod(lambda _: parts[:-1])}
    for_images: Any = type(full.__name__, (full,), without_video)
    source = os.path.expanduser(checkpoint.name)
    return for_images.from_pretrained(source, revision=checkpoint.revision, trust_remote_code=False)


def best_dtype(device: torch.device | None) -> str:
    """Without hardware for it, bfloat16 is several times slower than float32."""
    if device:
        return "auto"
    features = torch.cpu.get_capabilities()
    return "bfloat16" if features.get("avx512_bf16") or features.get("amx_bf16") else "float32"


@contextmanager
def _interrupted_between_weights(stopping: Event) -> Iterator[None]:
    loader = get_ident()

    def check(*_: object) -> None:
        if stopping.is_set() and get_ident() == loader:  # The hook is the whole process's.
            raise Stopped

    check()
    with register_module_parameter_registration_hook(check):
        yield


def _interrupt_between_layers(model: Any, stopping: Event) -> None:
    def check(*_: object) -> None:
        if stopping.is_set():
            raise Stopped

    for stack in model.modules():
        if isinstance(stack, torch.nn.ModuleList):
            for layer in stack:
                layer.register_forward_pre_hook(check)
