"""The paper's two logistic regressions: on the text alone, and with the image features."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_vlmguard.detector.classifiers import regression
from pytest_vlmguard.detector.classifiers.features import features, learn_space
from pytest_vlmguard.detector.classifiers.lesson import Lesson, Weights
from pytest_vlmguard.detector.senses import Array, Senses
from pytest_vlmguard.detector.views import View


def fit(lesson: Lesson, senses: Senses) -> Weights:
    space = learn_space(lesson.views)
    rows = features(space, lesson.views, senses)
    return space | regression.fit(rows, lesson.targets, lesson.emphasis, freedom=30)


def predict(weights: Weights, views: Sequence[View], senses: Senses) -> Array:
    return regression.predict(weights, features(weights, views, senses))


def fit_on_text(lesson: Lesson, senses: Senses) -> Weights:
    return fit(replace(lesson, views=_without_images(lesson.views)), senses)


def predict_on_text(weights: Weights, views: Sequence[View], senses: Senses) -> Array:
    return predict(weights, _without_images(views), senses)


def _without_images(views: Sequence[View]) -> list[View]:
    return [View(text=view.text) for view in views]
