"""The five models. Each learns plain arrays, which is why a saved one needs no pickle."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_vlmguard.detector.classifiers import encoder, forest, linear, network
from pytest_vlmguard.detector.classifiers.lesson import Lesson, Weights
from pytest_vlmguard.detector.senses import Array, Senses
from pytest_vlmguard.detector.views import View


class Classifier(NamedTuple):
    fit: Callable[[Lesson, Senses], Weights]
    predict: Callable[[Weights, Sequence[View], Senses], Array]
    """A row of probabilities for each view; benign comes first."""


CLASSIFIERS = {
    "linear-text": Classifier(linear.fit_on_text, linear.predict_on_text),
    "linear": Classifier(linear.fit, linear.predict),
    "forest": Classifier(forest.fit, forest.predict),
    "network": Classifier(network.fit, network.predict),
    "encoder": Classifier(encoder.fit, encoder.predict),
}
