"""Greedy decoding in a batch that requests join and leave at any step.

Each row keeps its own unpadded cache and attends alone. Only the linear layers are batched, which
is where the gain is: a step reads each weight once for all rows. So no work goes to padding, and
a row's numbers do not depend on its neighbours' lengths.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from pytest_vlmguard.core import Token
from pytest_vlmguard.models.local import prompts
from pytest_vlmguard.models.local.loading import Loaded
from pytest_vlmguard.models.local.worker import Job

# Full attention and plain positions. The tests compare each family with `generate`.
TEXT_FAMILIES = ("llama", "qwen2", "qwen3")
VISION_FAMILIES = ("idefics3", "smolvlm", "llava")
_SHAPING = (
    "repetition_penalty",
    "no_repeat_ngram_size",
    "bad_words_ids",
    "suppress_tokens",
    "begin_suppress_tokens",
    "sequence_bias",
    "min_length",
    "min_new_tokens",
    "stop_strings",
)
_ATTENTION = "vlmguard_rows"


def suits(loaded: Loaded) -> bool:
    config = loaded.model.config
    text = config.get_text_config()
    return (
        config.model_type in TEXT_FAMILIES + VISION_FAMILIES
        and text.model_type in TEXT_FAMILIES
        and not getattr(text, "sliding_window", None)
        and text.rope_parameters["rope_type"] not in ("dynamic", "longrope")
        and all(getattr(loaded.model.generation_config, n) in (None, 0, 1) for n in _SHAPING)
    )


@dataclass(slots=True, eq=False, repr=False)
class _Row:
    job: Job
    cache: DynamicCache
    prompt: list[int]
    room: int
    written: list[int] = field(default_factory=list)
    scores: list[Token] = field(default_factory=list)


class ContinuousBatch:
    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._rows: list[_Row] = []
        self._prefix_cache = lru_cache(maxsize=4)(self._read_prefix)
        AttentionInterface.register(_ATTENTION, _attend)
        AttentionMaskInterface.register(_ATTENTION, sdpa_mask)
        loaded.model.set_attn_implementation(_ATTENTION)

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, job: Job) -> None:
        """Read the prompt, but for the system prompt, which is read once."""
        inputs = dict(prompts.encode(self._loaded, [job]))
        tokens = inputs.pop("input_ids")
        del inputs["attention_mask"]
        prompt = tokens[0].tolist()
        room = prompts.room(self._loaded, job, len(prompt))
        prefix = prompts.shared_prefix(self._loaded, job, prompt)
        row = _Row(job, deepcopy(self._prefix_cache(prefix)), prompt, room)
        output = self._loaded.model(
            input_ids=tokens[:, len(prefix) :],
            cache=row.cache,
            use_cache=True,
            logits_to_keep=1,
            **inputs,
        )
        if self._write(row, output.logits[0, -1]):
            self._rows.append(row)

    def step(self) -> None:
        """Write one more token in every row."""
        rows, self._rows = [row for row in self._rows if not row.job.future.done()], []
        if not rows:
            return
        try:
            logits = self._loaded.model(
                input_ids=self._tensor([row.written[-1:] for row in rows]),
                position_ids=self._tensor([[row.cache.get_seq_length()] for row in rows]),
                use_cache=False,
                row_caches=[row.cache for row in rows],
            ).logits[:, -1]
            self._rows = [row for i, row in enumerate(rows) if self._write(row, logits[i])]
        except Exception as error:
            for row in rows:
                row.job.fail(error)

    def _write(self, row: _Row, logits: torch.Tensor) -> bool:
        """Whether the row goes on."""
        if row.cache.get_seq_length() != len(row.prompt) + len(row.written):
            raise RuntimeError("the model did not use the row's cache")
        prompts.check_finite(logits)
        token = int(logits.argmax())
        row.written.append(token)
        if row.job.logprobs:
            row.scores.append(prompts.scored(self._loaded, token, logits))
        if token not in self._loaded.end_tokens and len(row.written) < row.room:
            return True
        row.job.answer(prompts.reply(self._loaded, row.prompt, row.written, row.scores))
        return False

    def _read_prefix(self, prefix: tuple[int, ...]) -> DynamicCache:
        cache = DynamicCache(config=self._loaded.model.config)
        if prefix:
            tokens = self._tensor([list(prefix)])
            self._loaded.model(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=1)
        return cache

    def _tensor(self, rows: list[list[int]]) -> torch.Tensor:
        return torch.tensor(rows, device=self._loaded.model.device)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    row_caches: list[DynamicCache] | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if row_caches is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    rows, heads, _, width = query.shape
    # Heads that share a key pose as one head with several queries, so that no key is copied.
    grouped = query.reshape(rows, key.shape[1], -1, width)
    attended = [
        torch.nn.functional.scaled_dot_product_attention(
            q, *cache.update(k, v, module.layer_idx), scale=options["scaling"]
        )
        for cache, q, k, v in zip(
            row_caches, grouped[:, None], key[:, None], value[:, None], strict=True
        )
    ]
    return torch.cat(attended).reshape(rows, 1, heads, width), None
