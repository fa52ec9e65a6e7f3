"""The paper's two logistic regressions: on the text alone, and with the image features."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_vlmguard.detector.classifiers import regression
from pytest_vlmguard.detector.classifiers.features import features, learn_space
from pytest_vlmguard.detector.classifiers.training_set import TrainingSet, Weights
from pytest_vlmguard.detector.embedders import Array, Embedders
from pytest_vlmguard.detector.inputs import DetectorInput


def fit(data: TrainingSet, embedders: Embedders) -> Weights:
    space = learn_space(data.inputs)
    rows = features(space, data.inputs, embedders)
    return space | regression.fit(rows, data.targets, data.sample_weight, C=30)


def predict(weights: Weights, inputs: Sequence[DetectorInput], embedders: Embedders) -> Array:
    return regression.predict(weights, features(weights, inputs, embedders))


def fit_on_text(data: TrainingSet, embedders: Embedders) -> Weights:
    return fit(replace(data, inputs=_without_images(data.inputs)), embedders)


def predict_on_text(
    weights: Weights, inputs: Sequence[DetectorInput], embedders: Embedders
) -> Array:
    return predict(weights, _without_images(inputs), embedders)


def _without_images(inputs: Sequence[DetectorInput]) -> list[DetectorInput]:
    return [DetectorInput(text=each.text) for each in inputs]
