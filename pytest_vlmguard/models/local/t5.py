"""A T5 encoder as an ONNX Runtime graph whose matrix products are in 8-bit integers.

ONNX Runtime has integer kernels for every x86 and Arm processor, and torch has not. The graph is
written out here because exporting it from torch takes minutes, and building it takes seconds.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]

_TOKENS_AT_ONCE = 128
# Seven bits. Without VNNI, x86 adds pairs of products in 16 bits, which eight would overflow.
_LARGEST_WEIGHT = 63
_LARGEST_INPUT = 127


def is_supported(config: Any) -> bool:
    """Whether a model is of the kind that this graph computes: T5 1.1 or Flan-T5."""
    return bool(config.model_type == "t5" and config.feed_forward_proj == "gated-gelu")


class Int8Encoder:
    """Gives what a transformers `T5EncoderModel` gives, to within rounding."""

    def __init__(self, model: Any) -> None:
        self._embeddings = model.shared.weight.detach().numpy().copy()
        self._attention = model.encoder.block[0].layer[0].SelfAttention
        self._session = _Graph(model.config).session(model.encoder)

    def __call__(self, rows: Sequence[Sequence[int]]) -> Iterator[Array]:
        """The last states of each row of tokens. No row has any effect on another."""
        pack: list[Sequence[int]] = []
        for row in rows:
            if pack and sum(map(len, pack)) + len(row) > _TOKENS_AT_ONCE:
                yield from self._run(pack)
                pack = []
            pack.append(row)
        if pack:
            yield from self._run(pack)

    def _run(self, rows: list[Sequence[int]]) -> list[Array]:
        """Rows are laid end to end, which needs no padding, and masked from each other."""
        lengths = [len(row) for row in rows]
        owners = np.repeat(np.arange(len(rows)), lengths)
        with torch.inference_mode():
            bias = self._attention.compute_bias(len(owners), len(owners))[0].numpy()
        inputs = {
            "states": self._embeddings[np.concatenate(rows)],
            "bias": np.where(owners[:, None] == owners, bias, np.float32("-inf")),
        }
        (states,) = self._session.run(None, inputs)
        return np.split(states, np.cumsum(lengths)[:-1])


class _Graph:
    """Builds the graph. Each method adds nodes, and returns the name of their result."""

    def __init__(self, config: Any) -> None:
        self._config = config
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._names = map(str, count())

    def session(self, encoder: Any) -> Any:
        states = "states"
        for attention, feed_forward in (block.layer for block in encoder.block):
            normed = self._norm(states, attention.layer_norm)
            states = self._node("Add", states, self._attend(normed, attention.SelfAttention))
            normed = self._norm(states, feed_forward.layer_norm)
            states = self._node("Add", states, self._feed(normed, feed_forward.DenseReluDense))
        result = self._norm(states, encoder.final_layer_norm)
        *inputs, output = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in ("states", "bias", result)
        )
        graph = helper.make_graph(self._nodes, "t5", inputs, [output], self._constants)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Else idle threads spin on, and take cores from the OCR and from the user's own work.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def _attend(self, states: str, layer: Any) -> str:
        heads, width = self._config.num_heads, self._config.d_kv
        projected = self._linear(states, layer.q, layer.k, layer.v)
        query, key, value = (
            self._node("Transpose", self._node("Reshape", each, [-1, heads, width]), perm=order)
            for each, order in zip(projected, [(1, 0, 2), (1, 2, 0), (1, 0, 2)], strict=True)
        )
        weights = self._node("Softmax", self._node("Add", self._node("MatMul", query, key), "bias"))
        mixed = self._node("Transpose", self._node("MatMul", weights, value), perm=(1, 0, 2))
        return self._linear(self._node("Reshape", mixed, [-1, heads * width]), layer.o)[0]

    def _feed(self, states: str, layer: Any) -> str:
        gate, values = self._linear(states, layer.wi_0, layer.wi_1)
        gated = self._node("Mul", self._node("Gelu", gate, approximate="tanh"), values)
        return self._linear(gated, layer.wo)[0]

    def _norm(self, states: str, layer: Any) -> str:
        power = self._node("ReduceMean", self._node("Mul", states, states), [-1])
        size = self._node("Sqrt", self._node("Add", power, np.float32(layer.variance_epsilon)))
        return self._node("Mul", self._node("Div", states, size), layer.weight.detach().numpy())

    def _linear(self, states: str, *layers: Any) -> list[str]:
        """Each token has its own scale, so a result does not depend on the other tokens."""
        largest = self._node("ReduceMax", self._node("Abs", states), [-1])
        step = self._node(
            "Div", self._node("Max", largest, np.float32(1e-12)), np.float32(_LARGEST_INPUT)
        )
        zero = np.uint8(_LARGEST_INPUT + 1)
        integers = self._node(
            "QuantizeLinear", self._node("Div", states, step), np.float32(1), zero
        )
        results = []
        for layer in layers:
            weights = layer.weight.detach()
            steps = weights.abs().amax(dim=1).clamp(min=1e-12) / _LARGEST_WEIGHT
            rounded = (weights / steps[:, None]).round().to(torch.int8).T.contiguous()
            product = self._node("MatMulInteger", integers, rounded.numpy(), zero)
            scaled = self._node(
                "Mul", self._node("Cast", product, to=TensorProto.FLOAT), steps.numpy()
            )
            results.append(self._node("Mul", scaled, step))
        return results

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is the name of an earlier result, or else a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = next(self._names)
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = next(self._names)
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
