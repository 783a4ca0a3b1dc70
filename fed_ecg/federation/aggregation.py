"""The arithmetic of steps e and f."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Weights


def weighted_mean(uploads: Sequence[Weights], evidence: ArrayLike) -> Weights:
    """Return the mean of the clients' weights, each counted by its evidence, such as its beats."""
    pairs = list(zip(uploads, np.divide(evidence, np.asarray(evidence).sum()), strict=True))
    return {
        name: np.asarray(sum(each[name] * share for each, share in pairs), np.float32)
        for name in uploads[0]
    }


def server_step(
    shared: Weights, mean: Weights, previous: Weights, rate: float, momentum: float
) -> Weights:
    """Move towards the mean, with heavy-ball momentum. Rate 1 and no momentum give the mean itself."""
    return {
        name: goal + (rate - 1) * (goal - shared[name]) + momentum * (shared[name] - previous[name])
        for name, goal in mean.items()
    }


def between(start: Weights, goal: Weights, share: float) -> Weights:
    """Go a share of the way from some weights to others."""
    return {name: x - np.float32(1 - share) * (x - start[name]) for name, x in goal.items()}


def relative_difference(before: Weights, after: Weights) -> float:
    """Return ‖after − before‖ / ‖before‖, over all the weights."""
    change = sum(np.square(after[name] - x).sum(dtype=float) for name, x in before.items())
    return float(np.sqrt(change / sum(np.square(x).sum(dtype=float) for x in before.values())))


def flatten(weights: Weights) -> np.ndarray:
    """Return the weights as one vector of doubles, in the order of their names."""
    return np.concatenate([weights[name].ravel() for name in sorted(weights)], dtype=float)


def unflatten(vector: np.ndarray, like: Weights) -> Weights:
    names = sorted(like)
    parts = np.split(vector, np.cumsum([like[name].size for name in names])[:-1])
    return {
        name: part.reshape(like[name].shape).astype(np.float32)
        for name, part in zip(names, parts, strict=True)
    }


def check_weights(weights: Weights, expected: Weights, sender: str) -> None:
    """Refuse weights that would spoil the aggregate."""
    if odd := sorted(weights.keys() ^ expected.keys()):
        raise FedEcgError(f"{sender} sent the wrong set of tensors: {', '.join(odd)}")
    for name, array in weights.items():
        if array.shape != expected[name].shape:
            raise FedEcgError(
                f"{sender} sent {name} with shape {array.shape}, not {expected[name].shape}"
            )
        if not np.isfinite(array).all():
            raise FedEcgError(f"{sender} sent NaN or infinity in {name}")
