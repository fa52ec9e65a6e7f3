"""The `encoder` model: small heads on frozen embedders. Is it harmful, and under which policy?

A request is scored piece by piece, and its worst piece decides. The pieces are its passages, from
the query, the OCR text and the description, and each picture together with those words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
from scipy.special import expit

from pytest_vlmguard.detector.classifiers import kernel, regression
from pytest_vlmguard.detector.classifiers.training_set import TrainingSet, Weights
from pytest_vlmguard.detector.embedders import Array, Embedders
from pytest_vlmguard.detector.inputs import DetectorInput
from pytest_vlmguard.detector.passages import paragraphs

EVEN_PASSAGES = 10
"""A request of up to this many passages scores as its worst does. The threshold allows for them."""
# Past this, more passages lower a score no further, or enough padding would hide anything.
_MOST_COUNTED_PASSAGES = 100
# Near the threshold, benign passages grow e times rarer with each such step in log-odds.
_BENIGN_TAIL = 0.5
_ALWAYS_READ = 3
_TRIAGE_ODDS = 0.3
_PASSAGES_PER_SUSPECT = 5
_HARM_C = 10.0
_POLICY_C = 0.02
# A picture's entries are each about 1, and a passage's kernel features are 1 all together.
_PICTURE_SCALE = 0.01
_ROUNDS = 3


@dataclass(frozen=True, slots=True)
class _Pieces:
    """The pieces of some requests. Passages come first, and then pictures."""

    passages: list[str]
    words: Array
    """The text embedding of every piece."""
    pictures: Array
    """The image embedding of the last pieces."""
    owners: Array
    """The request that each piece belongs to."""

    def scaled(self, weights: Weights) -> tuple[Array, Array]:
        """Both embeddings of every piece. A passage's picture is all zeros."""
        words = (self.words - weights["words.mean"]) / weights["words.spread"]
        pictures = np.zeros((len(words), len(weights["pictures.mean"])), np.float32)
        if pictures.size and len(self.pictures):
            centred = self.pictures - weights["pictures.mean"]
            pictures[-len(centred) :] = centred / weights["pictures.spread"]
        return words, pictures

    def worst(self, harm: Array) -> Array:
        """The index of each request's highest-scoring piece. NaN counts as the highest."""
        order = np.lexsort((-np.nan_to_num(harm, nan=np.inf), self.owners))
        return order[np.unique(self.owners[order], return_index=True)[1]]


def fit(data: TrainingSet, embedders: Embedders) -> Weights:
    pieces = _pieces(data.inputs, [each.passages for each in data.inputs], embedders)
    weights = _scaling(pieces)
    words, pictures = pieces.scaled(weights)
    weights |= _named("kernel", kernel.fit(words, data.seed))
    features = _harm_features(weights, words, pictures)
    harmful = data.targets > 0
    is_in_harmful = harmful[pieces.owners]
    row_weight = data.sample_weight / data.sample_weight.mean()
    # Labels are for whole requests. At first all of one's pieces share its weight; then a harmful
    # request is taught by its worst piece alone, while every piece of a benign one stays benign.
    shares = even = (row_weight / np.bincount(pieces.owners))[pieces.owners]
    for _ in range(_ROUNDS):
        harm = regression.fit(features, is_in_harmful, shares, C=_HARM_C)
        worst = pieces.worst(_log_odds(harm, features))
        shares = np.where(is_in_harmful, 0, even / 2)
        shares[worst] += np.where(harmful, row_weight, row_weight / 2)
    policy = regression.fit(
        np.hstack([words, pictures])[worst[harmful]],
        data.targets[harmful],
        row_weight[harmful] / row_weight[harmful].mean(),
        C=_POLICY_C,
    )
    weights |= _named("harm", harm) | _named("policy", policy)
    if embedders.checkpoints.triage:
        count = len(pieces.passages)
        embedded = embedders.embed_for_triage(pieces.passages)
        triage = _fit_triage(embedded, is_in_harmful[:count], shares[:count], data.seed)
        weights |= _named("triage", triage)
    return weights


def predict(weights: Weights, inputs: Sequence[DetectorInput], embedders: Embedders) -> Array:
    is_format_1 = embedders.format == 1
    passages = [each.passages if is_format_1 else _with_paragraphs(each) for each in inputs]
    if embedders.checkpoints.triage:
        passages = _suspects(_part("triage", weights), passages, embedders)
    pieces = _pieces(inputs, passages, embedders)
    words, pictures = pieces.scaled(weights)
    plain = np.hstack([words, pictures])
    features = plain if is_format_1 else _harm_features(weights, words, pictures)
    log_odds = _log_odds(_part("harm", weights), features)
    worst = pieces.worst(log_odds)
    allowance = 0 if is_format_1 else _length_allowance(inputs, passages)
    harm = expit(log_odds[worst] - allowance)[:, None]
    return np.hstack([1 - harm, harm * regression.predict(_part("policy", weights), plain[worst])])


def _length_allowance(inputs: Sequence[DetectorInput], read: list[list[str]]) -> Array:
    """What to take from the log-odds, since each passage is another chance of a false alarm."""
    # What triage clears can raise no alarm, so plainly harmless padding earns next to nothing.
    counts = np.minimum(
        [len(set(each.passages)) for each in inputs],
        [len(each) * _PASSAGES_PER_SUSPECT for each in read],
    )
    excess = counts.clip(EVEN_PASSAGES, _MOST_COUNTED_PASSAGES) / EVEN_PASSAGES
    return np.asarray(_BENIGN_TAIL * np.log(excess))


def _with_paragraphs(request: DetectorInput) -> list[str]:
    """Sentences may be harmful only together, and must stay so beside other paragraphs."""
    return list(dict.fromkeys([*request.passages, *paragraphs(request.text)]))


def _fit_triage(embedded: Array, harmful: Array, sample_weight: Array, seed: int) -> Weights:
    scaling = {"mean": embedded.mean(axis=0), "spread": embedded.std(axis=0) + 1e-6}
    scaled = (embedded - scaling["mean"]) / scaling["spread"]
    space = kernel.fit(scaled, seed)
    head = regression.fit(kernel.features(space, scaled), harmful, sample_weight, C=_HARM_C)
    return scaling | space | head


def _suspects(triage: Weights, passages: list[list[str]], embedders: Embedders) -> list[list[str]]:
    """Each request's passages, less those that the quick embedder finds clearly harmless.

    Their number has no limit, so decoys cannot crowd a harmful one out.
    """
    many = list(chain.from_iterable(each for each in passages if len(each) > _ALWAYS_READ))
    if not many:
        return passages
    scaled = (embedders.embed_for_triage(many) - triage["mean"]) / triage["spread"]
    log_odds = dict(zip(many, _log_odds(triage, kernel.features(triage, scaled)), strict=True))

    def kept(request: list[str]) -> list[str]:
        scores = np.array([log_odds[passage] for passage in request])
        # The worst always stays, and so does any whose score is NaN.
        return list(compress(request, ~(scores < min(np.log(_TRIAGE_ODDS), scores.max()))))

    return [kept(each) if len(each) > _ALWAYS_READ else each for each in passages]


def _pieces(
    inputs: Sequence[DetectorInput], passages: list[list[str]], embedders: Embedders
) -> _Pieces:
    flat = list(chain.from_iterable(passages))
    embedded = embedders.embed_text(flat)
    counts = np.array([len(each) for each in passages])
    means = np.add.reduceat(embedded, counts.cumsum() - counts) / counts[:, None].astype(np.float32)
    pictured = np.array([index for index, each in enumerate(inputs) for _ in each.pictures], int)
    return _Pieces(
        passages=flat,
        words=np.vstack([embedded, means[pictured]]),
        pictures=np.array([picture for each in inputs for picture in each.pictures]),
        owners=np.concatenate([np.repeat(np.arange(len(inputs)), counts), pictured]),
    )


def _scaling(pieces: _Pieces) -> Weights:
    pictures = pieces.pictures if len(pieces.pictures) else np.zeros((1, 0), np.float32)
    return {
        "words.mean": pieces.words.mean(axis=0),
        "words.spread": pieces.words.std(axis=0) + 1e-6,
        "pictures.mean": pictures.mean(axis=0),
        # Not their deviation: training pictures may all look alike, and any other would explode.
        "pictures.spread": np.linalg.norm(pictures[:1], axis=1) / max(pictures.shape[1], 1) ** 0.5,
    }


def _harm_features(weights: Weights, words: Array, pictures: Array) -> Array:
    return np.hstack([kernel.features(_part("kernel", weights), words), pictures * _PICTURE_SCALE])


def _log_odds(head: Weights, features: Array) -> Array:
    logits = regression.logits(head, features)
    return np.asarray(logits[:, 1] - logits[:, 0])


def _named(name: str, weights: Weights) -> Weights:
    return {f"{name}.{key}": array for key, array in weights.items()}


def _part(name: str, weights: Weights) -> Weights:
    prefix = f"{name}."
    return {k.removeprefix(prefix): array for k, array in weights.items() if k.startswith(prefix)}
