"""The five models. Each learns plain arrays, which is why a saved one needs no pickle."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_vlmguard.detector.classifiers import forest, heads, linear, network
from pytest_vlmguard.detector.classifiers.training_set import TrainingSet, Weights
from pytest_vlmguard.detector.embedders import Array, Embedders
from pytest_vlmguard.detector.inputs import DetectorInput


class Classifier(NamedTuple):
    """How one of the models learns and predicts."""

    fit: Callable[[TrainingSet, Embedders], Weights]
    predict: Callable[[Weights, Sequence[DetectorInput], Embedders], Array]
    """A row of probabilities for each input; benign comes first."""


CLASSIFIERS = {
    "linear-text": Classifier(linear.fit_on_text, linear.predict_on_text),
    "linear": Classifier(linear.fit, linear.predict),
    "forest": Classifier(forest.fit, forest.predict),
    "network": Classifier(network.fit, network.predict),
    "encoder": Classifier(heads.fit, heads.predict),
}
