"""The paper's two-branch network: words through 256 and 128, harm through 16, both through 64."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from pytest_vlmguard.core.progress import tracked
from pytest_vlmguard.detector.classifiers.features import features, learn_space
from pytest_vlmguard.detector.classifiers.training_set import TrainingSet, Weights
from pytest_vlmguard.detector.embedders import Array, Embedders
from pytest_vlmguard.detector.inputs import DetectorInput

_LAYERS = ("words1", "words2", "harm", "fused", "out")
_EPOCHS = 12
_BATCH = 256
_FEWEST_BATCHES = 20
_DROPOUT = 0.3
_LEARNING_RATE = 2e-3


def fit(data: TrainingSet, embedders: Embedders) -> Weights:
    space = learn_space(data.inputs)
    rows = features(space, data.inputs, embedders)
    targets, sample_weight = torch.tensor(data.targets), torch.tensor(data.sample_weight)
    count, width = rows.shape
    shapes = [(width - 1, 256), (256, 128), (1, 16), (144, 64), (64, int(targets.max()) + 1)]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(data.seed)
        layers = {}
        for name, (inputs, outputs) in zip(_LAYERS, shapes, strict=True):
            layers[name] = (torch.randn(inputs, outputs) / inputs**0.5).requires_grad_()
            layers[f"{name}.bias"] = torch.zeros(outputs, requires_grad=True)
        optimizer = torch.optim.AdamW(layers.values(), _LEARNING_RATE, fused=True)
        batches = min(count, max(count // _BATCH, _FEWEST_BATCHES))
        for _ in tracked(range(_EPOCHS), "Training the network, epoch"):
            for batch in torch.randperm(count).tensor_split(batches):
                logits = _forward(layers, rows[batch.numpy()], training=True)
                losses = functional.cross_entropy(logits, targets[batch], reduction="none")
                optimizer.zero_grad()
                torch.autograd.backward(
                    (losses * sample_weight[batch]).mean() / sample_weight.mean()
                )
                optimizer.step()
    return space | {name: layer.detach().numpy() for name, layer in layers.items()}


def predict(weights: Weights, inputs: Sequence[DetectorInput], embedders: Embedders) -> Array:
    names = [*_LAYERS, *(f"{name}.bias" for name in _LAYERS)]
    layers = {name: torch.from_numpy(weights[name]) for name in names}
    logits = _forward(layers, features(weights, inputs, embedders), training=False)
    return logits.double().softmax(dim=1).numpy()


def _forward(layers: dict[str, Tensor], rows: sparse.csr_matrix, *, training: bool) -> Tensor:
    def dense(name: str, inputs: Tensor) -> Tensor:
        return inputs @ layers[name] + layers[f"{name}.bias"]

    def active(inputs: Tensor) -> Tensor:
        return functional.dropout(inputs.relu(), _DROPOUT, training)

    words, harm = rows[:, :-1], torch.from_numpy(rows[:, -1:].toarray())
    first = functional.embedding_bag(  # A sparse product, with a gradient for the layer.
        torch.from_numpy(words.indices.astype(np.int64)),
        layers["words1"],
        torch.from_numpy(words.indptr[:-1].astype(np.int64)),
        mode="sum",
        per_sample_weights=torch.from_numpy(words.data),
    )
    embedding = active(dense("words2", active(first + layers["words1.bias"])))
    fused = torch.cat([embedding, dense("harm", harm).relu()], dim=1)
    return dense("out", dense("fused", fused).relu())
