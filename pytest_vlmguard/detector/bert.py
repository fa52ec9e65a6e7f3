"""A BERT encoder, such as MiniLM, in 8-bit integers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_vlmguard.models.local.int8_graph import Array, Graph, Rows, packed


def is_supported(config: Any) -> bool:
    """Whether a model is of the kind that this graph computes."""
    return bool(config.model_type == "bert" and config.hidden_act == "gelu")


class Int8Encoder:
    """Gives the last states that a transformers `BertModel` gives, to within rounding."""

    def __init__(self, model: Any) -> None:
        tables = model.embeddings
        self._words = _array(tables.word_embeddings.weight + tables.token_type_embeddings.weight[0])
        self._places = _array(tables.position_embeddings.weight)
        graph = _BertGraph()
        self._session = graph.session(graph.encode("states", model))

    def __call__(self, rows: Rows) -> Iterator[Array]:
        return packed(rows, self._run)

    def _run(self, rows: Rows, mask: Array) -> Array:
        states = np.vstack([self._words[list(row)] + self._places[: len(row)] for row in rows])
        return np.asarray(self._session.run(None, {"states": states, "bias": mask})[0])


class _BertGraph(Graph):
    def encode(self, states: str, model: Any) -> str:
        states = self._norm(states, model.embeddings.LayerNorm)
        for layer in model.encoder.layer:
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
        total = self.node("Add", states, *self.linear(update, output.dense))
        return self._norm(total, output.LayerNorm)

    def _norm(self, states: str, layer: Any) -> str:
        scale, shift = _array(layer.weight), _array(layer.bias)
        return self.node("LayerNormalization", states, scale, shift, epsilon=layer.eps)


def _array(weights: Any) -> Array:
    return np.asarray(weights.detach().numpy())
