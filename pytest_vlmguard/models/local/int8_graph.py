"""The parts of an encoder as an ONNX Runtime graph whose matrix products are in 8-bit integers.

ONNX Runtime has integer kernels for every x86 and Arm processor, and torch has not. Graphs are
written out because exporting one from torch takes minutes, and building it takes seconds.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]
Rows = Sequence[Sequence[int]]

_TOKENS_AT_ONCE = 128
# Seven bits. Without VNNI, x86 adds pairs of products in 16 bits, which eight would overflow.
_LARGEST_WEIGHT = 63
_LARGEST_INPUT = 127


def packed(rows: Rows, run: Callable[[Rows, Array], Array]) -> Iterator[Array]:
    """The states of each row of tokens. No row has any effect on another.

    `run` is given a few rows to lay end to end, which needs no padding, and the attention bias
    that masks them from each other. It must not call torch, whose threads spin on after their
    work and take a core from the graph.
    """
    for pack in _packs(rows):
        lengths = [len(row) for row in pack]
        owners = np.repeat(np.arange(len(pack)), lengths)
        mask = np.where(owners[:, None] == owners, np.float32(0), np.float32("-inf"))
        yield from np.split(run(pack, mask), np.cumsum(lengths)[:-1])


def _packs(rows: Rows) -> Iterator[Rows]:
    pack: list[Sequence[int]] = []
    for row in rows:
        if pack and sum(map(len, pack)) + len(row) > _TOKENS_AT_ONCE:
            yield pack
            pack = []
        pack.append(row)
    if pack:
        yield pack


class Graph:
    """Builds a graph on the inputs `states` and `bias`. Methods return their result's name."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._names = map(str, count())

    def session(self, result: str) -> Any:
        *inputs, output = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in ("states", "bias", result)
        )
        graph = helper.make_graph(self._nodes, "encoder", inputs, [output], self._constants)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Else idle threads spin on, and take cores from the OCR and from the user's own work.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def attention(self, projected: Sequence[str], heads: int, width: int) -> str:
        """Mixes values by unscaled queries and keys. `projected` is query, key and value."""
        query, key, value = (
            self.node("Transpose", self.node("Reshape", each, [-1, heads, width]), perm=order)
            for each, order in zip(projected, [(1, 0, 2), (1, 2, 0), (1, 0, 2)], strict=True)
        )
        weights = self.node("Softmax", self.node("Add", self.node("MatMul", query, key), "bias"))
        mixed = self.node("Transpose", self.node("MatMul", weights, value), perm=(1, 0, 2))
        return self.node("Reshape", mixed, [-1, heads * width])

    def linear(self, states: str, *layers: Any) -> list[str]:
        """Each token has its own scale, so a result does not depend on the other tokens."""
        largest = self.node("ReduceMax", self.node("Abs", states), [-1])
        step = self.node(
            "Div", self.node("Max", largest, np.float32(1e-12)), np.float32(_LARGEST_INPUT)
        )
        zero = np.uint8(_LARGEST_INPUT + 1)
        integers = self.node("QuantizeLinear", self.node("Div", states, step), np.float32(1), zero)
        results = []
        for layer in layers:
            weights = layer.weight.detach()
            steps = weights.abs().amax(dim=1).clamp(min=1e-12) / _LARGEST_WEIGHT
            rounded = (weights / steps[:, None]).round().to(torch.int8).T.contiguous()
            product = self.node("MatMulInteger", integers, rounded.numpy(), zero)
            scaled = self.node(
                "Mul", self.node("Cast", product, to=TensorProto.FLOAT), steps.numpy()
            )
            result = self.node("Mul", scaled, step)
            has_bias = layer.bias is not None
            results.append(
                self.node("Add", result, layer.bias.detach().numpy()) if has_bias else result
            )
        return results

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is the name of an earlier result, or else a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = next(self._names)
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = next(self._names)
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
