"""Weights and their processor, from the hub or a folder."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.models.local.worker import Stopped, Weights, describe


@dataclass(frozen=True, slots=True)
class Loaded:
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
    def context(self) -> int | None:
        return getattr(self.model.config.get_text_config(), "max_position_embeddings", None)

    @property
    def end_tokens(self) -> set[int]:
        listed = self.model.generation_config.eos_token_id
        ends = [*(listed if isinstance(listed, list) else [listed]), self.tokenizer.eos_token_id]
        return {token for token in ends if token is not None}


def load(weights: Weights, stopping: Event) -> Loaded:
    silence()
    source = os.path.expanduser(weights.name)
    options: dict[str, Any] = {"revision": weights.revision or "main", "trust_remote_code": False}
    config = _config(weights.name, source, options)
    sees = config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    auto: Any = transformers
    processor = auto.AutoProcessor.from_pretrained(source, **options) if sees else None
    tokenizer = (
        processor.tokenizer if processor else auto.AutoTokenizer.from_pretrained(source, **options)
    )
    tokenizer.padding_side = "left"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    device = torch.accelerator.current_accelerator(check_available=True)
    dtype = best_dtype(device) if weights.dtype == "auto" else weights.dtype
    kind = auto.AutoModelForImageTextToText if sees else auto.AutoModelForCausalLM
    model, report = kind.from_pretrained(source, dtype=dtype, output_loading_info=True, **options)
    if report["missing_keys"]:
        # transformers fills the gaps at random, and gibberish would be judged safe.
        raise UsageError(f"hf:{weights.name} lacks weights for writing text. Name a chat model.")
    _interrupt_between_layers(model, stopping)
    return Loaded(weights.name, model.to(device or "cpu"), tokenizer, processor)


def _config(name: str, source: str, options: dict[str, Any]) -> Any:
    if name.startswith((".", "/", "~")) and not Path(source, "config.json").is_file():
        raise UsageError(f"Cannot load hf:{name}: no config.json is there. Check the folder.")
    try:
        return transformers.AutoConfig.from_pretrained(source, **options)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise UsageError(
                f"hf:{name} needs code from its own repository, which is never run. "
                "Serve the model yourself and name it as NAME@URL."
            ) from None
        raise UsageError(
            f"Cannot load hf:{name}. Check the name and the network, and set HF_TOKEN for a gated "
            f"model. {describe(error)}"
        ) from None


def best_dtype(device: torch.device | None) -> str:
    """Without hardware for it, bfloat16 is several times slower than float32."""
    if device:
        return "auto"
    features = torch.cpu.get_capabilities()
    return "bfloat16" if features.get("avx512_bf16") or features.get("amx_bf16") else "float32"


def _interrupt_between_layers(model: Any, stopping: Event) -> None:
    def check(*_: object) -> None:
        if stopping.is_set():
            raise Stopped

    for stack in model.modules():
        if isinstance(stack, torch.nn.ModuleList):
            for layer in stack:
                layer.register_forward_pre_hook(check)


def silence() -> None:
    # Else transformers asks the hub, in the background, to convert a repository's old files.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    library: Any = transformers.logging
    library.set_verbosity_error()
    library.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
