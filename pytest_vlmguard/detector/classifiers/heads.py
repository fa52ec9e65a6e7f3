"""The `encoder` model: small heads on frozen embedders. Is it harmful, and under which policy?

A request is scored piece by piece, and its worst piece decides. The pieces are its passages, from
the query, the OCR text and the description, and each picture together with those words.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
from scipy.special import expit

from pytest_vlmguard.detector import non_prose
from pytest_vlmguard.detector.classifiers import kernel, regression, triage
from pytest_vlmguard.detector.classifiers.training_set import TrainingSet, Weights
from pytest_vlmguard.detector.embedders import Array, Embedders
from pytest_vlmguard.detector.inputs import DetectorInput
from pytest_vlmguard.detector.passages import paragraphs

MOST_FREE_PASSAGES = 10
"""The limit of `weights["free_passages"]`: so many passages score as the worst of them does."""
# Past this, more passages lower a score no further, or enough padding would hide anything.
_MOST_COUNTED_PASSAGES = 100
# Near the threshold, benign passages grow e times rarer with each such step in log-odds.
_BENIGN_TAIL = 0.5
_PASSAGES_PER_SUSPECT = 10.0
_SHARPNESS = 3.0
_HARM_C = 30.0
_POLICY_C = 0.02
# A picture's entries are each about 1, and a passage's kernel features are 1 all together.
_PICTURE_SCALE = 0.01
_ROUNDS = 2
_ROWS_PER_NON_PROSE = 16
_NON_PROSE_WEIGHT = 0.4
_MOST_DOUBT = 0.55
_FEWEST_TO_DOUBT = 50
# Format 2 did not store these.
_FORMAT_2 = {
    "free_passages": np.array([10.0]),
    "passages_per_suspect": np.array([5.0]),
    "kernel.sharpness": np.array([2.0]),
    "triage.sharpness": np.array([2.0]),
    "triage.lowest_odds": np.array([0.3]),
}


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
    is_large = data.is_large
    data = _with_non_prose(data)
    passages = [each.passages for each in data.inputs]
    pieces = _pieces(data.inputs, passages, _embedded(passages, {}, embedders))
    weights = _scaling(pieces)
    words, pictures = pieces.scaled(weights)
    weights |= _named("kernel", kernel.fit(words, _SHARPNESS, data.seed))
    features = _harm_features(weights, words, pictures)
    harmful = data.targets > 0
    is_in_harmful = harmful[pieces.owners]
    row_weight = data.sample_weight / data.sample_weight.mean()
    # Labels are for whole requests. At first all of one's pieces share its weight; then a harmful
    # request is taught by its worst piece alone, while every piece of a benign one stays benign.
    shares = even = (row_weight / np.bincount(pieces.owners))[pieces.owners]
    for _ in range(_ROUNDS):
        harm = regression.fit(features, is_in_harmful, shares, C=_HARM_C)
        worst = pieces.worst(regression.log_odds(harm, features))
        shares = np.where(is_in_harmful, 0, even / 2)
        shares[worst] += np.where(harmful, row_weight, row_weight / 2)
    chances = is_in_harmful.astype(float)
    if is_large:
        chances += _doubts(features, is_in_harmful, shares, data.sources[pieces.owners])
    harm = regression.fit_chances(features, chances, shares, C=_HARM_C)
    policy = regression.fit(
        np.hstack([words, pictures])[worst[harmful]],
        data.targets[harmful],
        row_weight[harmful] / row_weight[harmful].mean(),
        C=_POLICY_C,
    )
    weights |= _named("harm", harm) | _named("policy", policy)
    if embedders.checkpoints.triage:
        count = len(pieces.passages)
        learnt = expit(regression.log_odds(harm, features[:count]))
        embedded = embedders.embed_for_triage(pieces.passages)
        weights |= _named("triage", triage.fit(embedded, learnt, shares[:count], data.seed))
    return weights | {
        "free_passages": np.array([float(MOST_FREE_PASSAGES)]),
        "passages_per_suspect": np.array([_PASSAGES_PER_SUSPECT]),
    }


def _with_non_prose(data: TrainingSet) -> TrainingSet:
    benign = [each.all_words for each in compress(data.inputs, data.targets == 0)]
    lines = non_prose.lines(benign, len(data.inputs) // _ROWS_PER_NON_PROSE, data.seed)
    return data.with_benign(lines, _NON_PROSE_WEIGHT)


def _doubts(features: Array, harmful: Array, shares: Array, sources: Array) -> Array:
    """The chance of harm to teach for each benign piece, which is up to about a half.

    It is high where a head that never met the piece's source would flag it. Taught as plainly
    benign, a borderline source would make its whole style look safe, real harm included.
    """
    doubts = np.zeros(len(features))
    benign = {source: ~harmful & (sources == source) for source in np.unique(sources[~harmful])}
    heaviest = max(benign, key=lambda source: shares[benign[source]].sum())
    for source, own in benign.items():
        if source not in (heaviest, "") and own.sum() >= _FEWEST_TO_DOUBT:
            head = regression.fit(features[~own], harmful[~own], shares[~own], C=_HARM_C)
            doubts[own] = _MOST_DOUBT * expit(regression.log_odds(head, features[own]))
    return doubts


def predict(
    weights: Weights, inputs: Sequence[DetectorInput], embedders: Embedders, enough: float = 1
) -> Array:
    """The rest of a request goes unread once its chance of harm is above `enough`."""
    weights = _FORMAT_2 | weights
    is_format_1 = embedders.format == 1
    passages = [each.passages if is_format_1 else _with_paragraphs(each) for each in inputs]
    counts = np.array([len(set(each.passages)) for each in inputs])
    # How many of each request's passages to read next. It doubles until the verdict is sure.
    reach = np.array([len(each) for each in passages])
    if embedders.checkpoints.triage:
        # A longer request needs a worse passage to be flagged, so fewer are worth reading.
        raised = _length_allowance(weights, counts) * (embedders.format >= 3)
        passages = triage.suspects(_part("triage", weights), passages, raised, embedders)
        if enough < 1:
            reach[reach > triage.ALWAYS_READ] = 1
    lengths = np.array([len(each) for each in passages])
    # What triage clears can raise no alarm, so plainly harmless padding earns next to nothing.
    counts = np.minimum(counts, lengths * weights["passages_per_suspect"])
    allowance = _length_allowance(weights, counts) * (not is_format_1)
    known: dict[str, Array] = {}
    harm = np.zeros(len(inputs))
    policies = np.zeros((len(inputs), len(weights["policy.intercepts"])))
    unsure = list(range(len(inputs)))
    while unsure:
        read = [passages[index][: reach[index]] for index in unsure]
        known = _embedded(read, known, embedders)
        pieces = _pieces([inputs[index] for index in unsure], read, known)
        log_odds, policies[unsure] = _worst_pieces(weights, pieces, is_format_1)
        harm[unsure] = expit(log_odds - allowance[unsure])
        unsure = np.flatnonzero((harm <= enough) & (lengths > reach)).tolist()
        reach *= 2
    return np.column_stack([1 - harm, harm[:, None] * policies])


def _worst_pieces(weights: Weights, pieces: _Pieces, is_format_1: bool) -> tuple[Array, Array]:
    """For each request's worst piece: the log-odds of harm, and each policy's probability."""
    words, pictures = pieces.scaled(weights)
    plain = np.hstack([words, pictures])
    features = plain if is_format_1 else _harm_features(weights, words, pictures)
    log_odds = regression.log_odds(_part("harm", weights), features)
    worst = pieces.worst(log_odds)
    return log_odds[worst], regression.predict(_part("policy", weights), plain[worst])


def _length_allowance(weights: Weights, counts: Array) -> Array:
    """What to take from the log-odds, since each passage is another chance of a false alarm."""
    free = weights["free_passages"].item()
    return np.asarray(_BENIGN_TAIL * np.log(counts.clip(free, _MOST_COUNTED_PASSAGES) / free))


def _with_paragraphs(request: DetectorInput) -> list[str]:
    """Sentences may be harmful only together, and must stay so beside other paragraphs."""
    return list(dict.fromkeys([*request.passages, *paragraphs(request.text)]))


def _embedded(
    passages: list[list[str]], known: dict[str, Array], embedders: Embedders
) -> dict[str, Array]:
    """The `known` embeddings, and those of these passages."""
    new = [each for each in chain.from_iterable(passages) if each not in known]
    return known | dict(zip(new, embedders.embed_text(new), strict=True))


def _pieces(
    inputs: Sequence[DetectorInput], passages: list[list[str]], known: dict[str, Array]
) -> _Pieces:
    flat = list(chain.from_iterable(passages))
    embedded = np.array([known[passage] for passage in flat])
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


def _named(name: str, weights: Weights) -> Weights:
    return {f"{name}.{key}": array for key, array in weights.items()}


def _part(name: str, weights: Weights) -> Weights:
    prefix = f"{name}."
    return {k.removeprefix(prefix): array for k, array in weights.items() if k.startswith(prefix)}
