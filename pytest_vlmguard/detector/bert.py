"""A BERT encoder, such as MiniLM, in 8-bit integers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pytest_vlmguard.models.local.int8_graph import Array, Graph, Rows, packed


def is_supported(config: Any) -> bool:
    """Whether a model is of the kind that this graph computes."""
    return bool(config.model_type == "bert" and config.hidden_act == "gelu")


class Int8Encoder:
    """Gives the last states that a transformers `BertModel` gives, to within rounding."""

    def __init__(self, model: Any) -> None:
        self._embeddings = model.embeddings
        graph = _BertGraph()
        self._session = graph.session(graph.encode("states", model.encoder))

    def __call__(self, rows: Rows) -> Iterator[Array]:
        return packed(rows, self._run)

    def _run(self, rows: Rows, mask: Array) -> Array:
        tokens = torch.from_numpy(np.concatenate(rows))[None]
        places = torch.cat([torch.arange(len(row)) for row in rows])[None]
        with torch.inference_mode():
            states = self._embeddings(tokens, torch.zeros_like(tokens), places)[0].numpy()
        return np.asarray(self._session.run(None, {"states": states, "bias": mask})[0])


class _BertGraph(Graph):
    def encode(self, states: str, encoder: Any) -> str:
        for layer in encoder.layer:
            attended = self._attend(states, layer.attention.self)
            states = self._add(states, attended, layer.attention.output)
            widened = self.node("Gelu", *self.linear(states, layer.intermediate.dense))
            states = self._add(states, widened, layer.output)
        return states

    def _attend(self, states: str, layer: Any) -> str:
        heads, width = layer.num_attention_heads, layer.attention_head_size
        query, key, value = self.linear(states, layer.query, layer.key, layer.value)
        query = self.node("Mul", query, np.float32(width**-0.5))
        return self.attention((query, key, value), heads, width)

    def _add(self, states: str, update: str, output: Any) -> str:
        norm = output.LayerNorm
        total = self.node("Add", states, *self.linear(update, output.dense))
        scale, shift = norm.weight.detach().numpy(), norm.bias.detach().numpy()
        return self.node("LayerNormalization", total, scale, shift, epsilon=norm.eps)
