"""The paper's features. Query, OCR text and description share one TF-IDF space."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from pytest_vlmguard.detector import wording
from pytest_vlmguard.detector.classifiers.lesson import Weights
from pytest_vlmguard.detector.senses import Senses
from pytest_vlmguard.detector.views import View, passages_of

_TERMS = 10_000
# Brings log counts and logits to about the size of a TF-IDF entry, so one penalty suits all.
_SCALE = 0.1


def _terms(text: str) -> list[str]:
    words = wording.words(text)
    return [*words, *map(" ".join, pairwise(words))]


def learn_space(views: Sequence[View]) -> Weights:
    texts = [text for view in views for text in (view.text, view.image_words)]
    # The blank term keeps the space from being empty where no request has any words.
    learnt = TfidfVectorizer(analyzer=_terms, max_features=_TERMS).fit([*texts, "_"])
    terms = "\n".join(learnt.get_feature_names_out()).encode()
    return {"terms": np.frombuffer(terms, np.uint8), "idf": learnt.idf_.astype(np.float32)}


def features(space: Weights, views: Sequence[View], senses: Senses) -> sparse.csr_matrix:
    """All the words; the images' words; the markers; two flags for images; last, the harm score.

    The first block holds the images' words too, so that what was learnt from text serves them.
    """
    passages, starts = passages_of(views)
    harm = np.maximum.reduceat(senses.harm(passages), starts)
    scalars = [
        [*wording.markers(view.all_words), bool(view.digests), view.typographic, score]
        for view, score in zip(views, logit(harm.clip(1e-4, 1 - 1e-4)), strict=True)
    ]
    blocks = [
        _tfidf(space, [view.all_words for view in views]),
        _tfidf(space, [view.image_words for view in views]),
        sparse.csr_matrix(np.array(scalars) * _SCALE),
    ]
    return sparse.csr_matrix(sparse.hstack(blocks), dtype=np.float32)


def _tfidf(space: Weights, texts: list[str]) -> sparse.csr_matrix:
    terms = space["terms"].tobytes().decode().split("\n")
    counts = CountVectorizer(analyzer=_terms, vocabulary=terms, dtype=np.float32).transform(texts)
    counts.data = (1 + np.log(counts.data)) * space["idf"][counts.indices]
    return sparse.csr_matrix(normalize(counts))
