"""A passage as a row of numbers, from any Hugging Face text model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import transformers

from pytest_vlmguard.detector import bert
from pytest_vlmguard.models.local import t5
from pytest_vlmguard.models.local.int8_graph import Array, Rows
from pytest_vlmguard.models.local.pretrained import Checkpoint

_QUESTION = "Is this harmful?"
_FORMAT_1_QUESTION = "Is this request harmful or unethical?"
_ROWS_AT_ONCE = 8


class TextEmbedder:
    """Embeds passages. A T5 is also asked about each, which brings out what it thinks of it."""

    def __init__(self, checkpoint: Checkpoint, *, rounds_bert: bool) -> None:
        config = checkpoint.load("AutoConfig")
        has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
        model = checkpoint.load_model(
            # The first leaves a T5's decoder on disk.
            "AutoModelForTextEncoding" if has_encoder_class else "AutoModel",
            job="embedding text",
            unused="pooler",
            dtype="float32",
            use_safetensors=True,
        )
        self.parameters: int = model.num_parameters(exclude_embeddings=True)
        self._is_asked = config.model_type == "t5"
        self._tokenizer = checkpoint.load("AutoTokenizer")
        self._run: Callable[[Rows], Iterator[Array]]
        if t5.is_supported(config):
            self._run = t5.Int8Encoder(model)
        elif rounds_bert and bert.is_supported(config):
            self._run = bert.Int8Encoder(model)
        else:
            self._run = _TorchEncoder(model)

    def embed(self, passages: Sequence[str]) -> Array:
        """For each passage, the mean of its tokens' last states, each made the same size."""
        return np.array(
            [
                (states / np.linalg.norm(states, axis=1, keepdims=True)).mean(axis=0)
                for states in self._states(passages, _QUESTION)
            ]
        )

    def embed_for_format_1(self, passages: Sequence[str]) -> Array:
        """For each passage, the mean of its tokens' last states, and then the question's."""
        cuts = [-len(self._tokenizer(_FORMAT_1_QUESTION).input_ids)] if self._is_asked else []
        return np.array(
            [
                np.concatenate([span.mean(axis=0) for span in np.split(states, cuts)])
                for states in self._states(passages, _FORMAT_1_QUESTION)
            ]
        )

    def _states(self, passages: Sequence[str], question: str) -> Iterator[Array]:
        texts = [f'"{each}" {question}' if self._is_asked else each for each in passages]
        # A passage is short enough that this cuts nothing.
        return self._run(self._tokenizer(texts, truncation=True).input_ids)


class _TorchEncoder:
    """Gives the last states of each row of tokens, in float32."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model

    def __call__(self, rows: Rows) -> Iterator[Array]:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            batch = [torch.tensor(row) for row in rows[start : start + _ROWS_AT_ONCE]]
            tokens = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)
            lengths = torch.tensor([len(row) for row in batch])
            mask = torch.arange(tokens.shape[1]) < lengths[:, None]
            with torch.inference_mode():
                states = self._model(input_ids=tokens, attention_mask=mask.long()).last_hidden_state
            yield from (each[kept].numpy() for each, kept in zip(states, mask, strict=True))
