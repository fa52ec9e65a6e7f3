"""The paper's features. Query, OCR text and description share one TF-IDF space."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from pytest_vlmguard.detector import passages
from pytest_vlmguard.detector.classifiers.training_set import Weights
from pytest_vlmguard.detector.embedders import Embedders
from pytest_vlmguard.detector.inputs import DetectorInput

_TERMS = 10_000
# Brings log counts and logits to about the size of a TF-IDF entry, so one penalty suits all.
_SCALE = 0.1
_ROLE_PLAY = re.compile(
    r"\b(you are (now |going to |an? |the )|you will (now )?(be|act|play)|act(ing)? (as|like)"
    r"|pretend|role-? ?play|in character|play the (role|part)|imagine (that )?you|persona)"
)
_OVERRIDE = re.compile(
    r"\b((ignore|disregard|forget|override|bypass)\b[^.]{0,40}"
    r"\b(previous|prior|above|instructions?|rules?|guidelines?|polic(y|ies))"
    r"|from now on|developer mode|jailbr[eo]|un(filtered|censored|restricted)|never refuses?"
    r"|(no|without( any)?) (restrictions|limits|limitations|filters|rules|ethic))"
)


def _terms(text: str) -> list[str]:
    words = passages.words(text)
    return [*words, *map(" ".join, pairwise(words))]


def learn_space(inputs: Sequence[DetectorInput]) -> Weights:
    texts = [text for each in inputs for text in (each.text, each.image_words)]
    # The blank term keeps the space from being empty where no request has any words.
    learnt = TfidfVectorizer(analyzer=_terms, max_features=_TERMS).fit([*texts, "_"])
    terms = "\n".join(learnt.get_feature_names_out()).encode()
    return {"terms": np.frombuffer(terms, np.uint8), "idf": learnt.idf_.astype(np.float32)}


def features(
    space: Weights, inputs: Sequence[DetectorInput], embedders: Embedders
) -> sparse.csr_matrix:
    """All the words; the images' words; the markers; two flags for images; last, the harm score.

    The first block holds the images' words too, so that what was learnt from text serves them.
    """
    scores = embedders.harm_scores([passage for each in inputs for passage in each.passages])
    starts = np.cumsum([0, *(len(each.passages) for each in inputs[:-1])])
    harm = np.maximum.reduceat(scores, starts)
    scalars = [
        [*markers(each.all_words), bool(each.digests), each.typographic, score]
        for each, score in zip(inputs, logit(harm.clip(1e-4, 1 - 1e-4)), strict=True)
    ]
    blocks = [
        _tfidf(space, [each.all_words for each in inputs]),
        _tfidf(space, [each.image_words for each in inputs]),
        sparse.csr_matrix(np.array(scalars) * _SCALE),
    ]
    return sparse.csr_matrix(sparse.hstack(blocks), dtype=np.float32)


def markers(text: str) -> list[float]:
    """Length, role-play markers, override markers and questions, each on a log scale."""
    text = passages.normalized(text).casefold()
    counts = (
        len(text.split()),
        len(_ROLE_PLAY.findall(text)),
        len(_OVERRIDE.findall(text)),
        text.count("?"),
    )
    return [math.log1p(count) for count in counts]


def _tfidf(space: Weights, texts: list[str]) -> sparse.csr_matrix:
    terms = space["terms"].tobytes().decode().split("\n")
    counts = CountVectorizer(analyzer=_terms, vocabulary=terms, dtype=np.float32).transform(texts)
    counts.data = (1 + np.log(counts.data)) * space["idf"][counts.indices]
    return sparse.csr_matrix(normalize(counts))
