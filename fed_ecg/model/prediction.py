"""What a model makes of beats."""

import numpy as np

from fed_ecg.config import Architecture
from fed_ecg.graphs import packaged_graph
from fed_ecg.model.model import Model
from fed_ecg.parallel import in_threads, one_blas_thread
from fed_ecg.recordings.recording import CLASSES, Floats, Integers

Votes = tuple[Integers, Integers, Floats]  # the beat voted on, ascending; the voter; the weight

EVERY = slice(None)
RUN_BEATS = 256  # that pass through the network, or seek their likes, at once
VOTING_BEATS = 2500  # among which like beats are sought
OWN_VOTES = 6  # against at most one of each like beat
ENOUGH_BEATS = (
    300  # among fewer, an ectopic beat often has no like, so the others' votes count less
)
LIKENESS_REACH = 12  # times the usual squared distance of the furthest like beat


def predict(model: Model, features: Floats, beats: slice = EVERY) -> Floats:
    """Return the probability of each class for consecutive beats of one recording, or some of them."""
    if not len(features):
        return np.empty((0, len(CLASSES)), np.float32)
    count, wanted = model.architecture.like_beats * model.votes, np.arange(len(features))[beats]
    voted, voters, weights = votes(model.features.likeness(features), count)
    counts = (voted >= wanted[:1]) & (voted <= wanted[-1:])
    voted, voters, weights = voted[counts], voters[counts], weights[counts]
    needed = np.flatnonzero(np.bincount(voters))
    own = softmax(_run(model, features[needed])[0])[needed.searchsorted(voters)]
    totals = np.add.reduceat(weights[:, None] * own, voted.searchsorted(wanted))
    return _tempered(model, _normalised(totals))


def predict_latest(model: Model, features: Floats, beats: slice) -> Floats:
    """As `predict`, but sooner: there is no vote if it could overturn none of these beats' classes."""
    own = softmax(_run(model, features[beats])[0])
    *_, second, first = np.sort(own).T
    votes_against = model.architecture.like_beats * model.votes * _vote_weight(len(features))
    if (OWN_VOTES * (first - second) < votes_against).any():
        return predict(model, features, beats)
    return _tempered(model, own)


def embed(model: Model, features: Floats) -> tuple[Floats, Floats]:
    """Return each beat's features with its embedding after them, and its logits."""
    logits, embedding = _run(model, features)
    return np.hstack([features, embedding]), logits


def softmax(logits: Floats) -> Floats:
    return _normalised(np.exp(logits - logits.max(axis=-1, keepdims=True)))


def graph_name(architecture: Architecture) -> str:
    return f"{architecture.features}-{architecture.network}"


def graph_weights(model: Model) -> dict[str, Floats]:
    """Return the weights that a model's graph takes. A correction that it lacks is all 0."""
    shapes = packaged_graph(graph_name(model.architecture)).inputs
    names = ("correction.weight", "correction.bias")
    return {name: np.zeros(shapes[name], np.float32) for name in names} | model.classifier


def _run(model: Model, features: Floats) -> list[Floats]:
    graph, weights = packaged_graph(graph_name(model.architecture)), graph_weights(model)
    starts = range(0, max(1, len(features)), RUN_BEATS)
    parts = in_threads(
        lambda i: graph({"features": features[i : i + RUN_BEATS], **weights}), starts
    )
    return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]


def votes(points: Floats, count: int) -> Votes:
    """Return each beat's vote on itself, and those of the `count` beats nearest to it in `points`.

    Beats of one recording that look alike and are timed alike should share a class. Distant ones
    hardly vote, so a beat that is the only one of its kind keeps its class.
    """
    everyone = np.arange(len(points))
    if not count or len(points) < 2:
        return everyone, everyone, np.ones(len(points), np.float32)
    parts = []
    for rows in np.array_split(everyone, len(points) // VOTING_BEATS + 1):
        voted, voters, weights = _votes(points[rows], min(count, len(rows) - 1))
        parts.append((voted + rows[0], voters + rows[0], weights))
    voted, voters, weights = map(np.concatenate, zip(*parts, strict=True))
    return voted, voters, weights


@one_blas_thread()
def _votes(points: Floats, count: int) -> Votes:
    lengths = np.vecdot(points, points)

    def search(start: int) -> tuple[Floats, Integers, Integers, Floats]:
        """Return the squared distance of some beats' furthest like, and all their pairs with likes."""
        rows = slice(start, start + RUN_BEATS)
        partial = -2 * points[rows] @ points.T  # a squared distance, but for the row's own length
        partial += lengths
        np.fill_diagonal(partial[:, rows], -np.inf)
        furthest = np.partition(partial, count)[:, count]  # far faster than `argpartition`
        pairs = np.flatnonzero(partial <= furthest[:, None])
        voted, voters = np.divmod(start * len(points) + pairs, len(points))
        return furthest + lengths[rows], voted, voters, partial.ravel()[pairs] + lengths[voted]

    parts = in_threads(search, range(0, len(points), RUN_BEATS))
    furthest, voted, voters, squared = map(np.concatenate, zip(*parts, strict=True))
    reach = LIKENESS_REACH * max(1e-6, np.sort(furthest)[(len(points) - 1) // 2])
    weights = np.exp(-np.maximum(squared, 1e-6) / reach) * _vote_weight(len(points))
    weights *= (count / (np.bincount(voted) - 1))[voted]  # beats that tie share their votes
    weights[voted == voters] = OWN_VOTES
    return voted, voters, weights


def _vote_weight(beats: int) -> float:
    return min(1, beats / ENOUGH_BEATS)


def _tempered(model: Model, probabilities: Floats) -> Floats:
    return _normalised(probabilities ** (1 / model.architecture.temperature))


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)
