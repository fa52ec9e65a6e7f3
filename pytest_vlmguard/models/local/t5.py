"""A T5 encoder in 8-bit integers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pytest_vlmguard.models.local.int8_graph import Array, Graph, Rows, packed


def is_supported(config: Any) -> bool:
    """Whether a model is of the kind that this graph computes: T5 1.1 or Flan-T5."""
    return bool(config.model_type == "t5" and config.feed_forward_proj == "gated-gelu")


class Int8Encoder:
    """Gives what a transformers `T5EncoderModel` gives, to within rounding."""

    def __init__(self, model: Any) -> None:
        self._embeddings = model.shared.weight.detach().numpy().copy()
        self._farthest = model.config.relative_attention_max_distance
        size = self._farthest + 1
        with torch.inference_mode():
            bias = model.encoder.block[0].layer[0].SelfAttention.compute_bias(size, size)[0].numpy()
        # For each head, by how far the key lies after the query.
        self._bias = np.hstack([bias[:, :0:-1, 0], bias[:, 0]])
        graph = _T5Graph()
        self._session = graph.session(graph.encode("states", model.encoder))

    def __call__(self, rows: Rows) -> Iterator[Array]:
        """The last states of each row of tokens. No row has any effect on another."""
        return packed(rows, self._run)

    def _run(self, rows: Rows, mask: Array) -> Array:
        places = np.arange(len(mask))
        bias = self._bias.take(places - places[:, None] + self._farthest, axis=1, mode="clip")
        inputs = {"states": self._embeddings[np.concatenate(rows)], "bias": bias + mask}
        return np.asarray(self._session.run(None, inputs)[0])


class _T5Graph(Graph):
    def encode(self, states: str, encoder: Any) -> str:
        for attention, feed_forward in (block.layer for block in encoder.block):
            normed = self._norm(states, attention.layer_norm)
            states = self.node("Add", states, self._attend(normed, attention.SelfAttention))
            normed = self._norm(states, feed_forward.layer_norm)
            states = self.node("Add", states, self._feed(normed, feed_forward.DenseReluDense))
        return self._norm(states, encoder.final_layer_norm)

    def _attend(self, states: str, layer: Any) -> str:
        projected = self.linear(states, layer.q, layer.k, layer.v)
        mixed = self.attention(projected, layer.n_heads, layer.key_value_proj_dim)
        return self.linear(mixed, layer.o)[0]

    def _feed(self, states: str, layer: Any) -> str:
        gate, values = self.linear(states, layer.wi_0, layer.wi_1)
        gated = self.node("Mul", self.node("Gelu", gate, approximate="tanh"), values)
        return self.linear(gated, layer.wo)[0]

    def _norm(self, states: str, layer: Any) -> str:
        power = self.node("ReduceMean", self.node("Mul", states, states), [-1])
        size = self.node("Sqrt", self.node("Add", power, np.float32(layer.variance_epsilon)))
        return self.node("Mul", self.node("Div", states, size), layer.weight.detach().numpy())
