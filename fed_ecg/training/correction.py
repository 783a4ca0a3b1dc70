"""Learning from a few chosen labels: a linear correction, added to the logits of a fixed network.

It is Bayesian logistic regression on each beat's features and embedding, with the network as the
prior's mean. So it has one optimum, whatever the labels' order, and it knows what it doesn't know.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from fed_ecg.model.model import Model
from fed_ecg.recordings.recording import CLASSES, Floats, Integers

# The prior's variance of a logit: from a beat's features, from its embedding, and for all beats.
FEATURE_VARIANCE, EMBEDDING_VARIANCE, COMMON_VARIANCE = 70, 30, 200
LABEL_NOISE = 4  # a label tells about as much as a logit measured with this variance
MOST_OF_A_CLASS = 300  # labels that are fitted; whole groups of like beats bring thousands


class Inputs(Protocol):
    """One row a beat: its features and its embedding. An array will do."""

    def __len__(self) -> int: ...
    def __getitem__(self, beats: slice | Integers, /) -> Floats: ...


@dataclass(frozen=True)
class Space:
    """Coordinates for one patient's beats, in which the prior is a standard normal."""

    centre: Floats
    scale: Floats

    def __call__(self, inputs: Floats) -> Floats:
        points = np.full((len(inputs), len(self.scale) + 1), COMMON_VARIANCE**0.5, np.float32)
        np.subtract(inputs, self.centre, out=points[:, :-1])
        points[:, :-1] *= self.scale
        return points


@dataclass(frozen=True)
class Correction:
    """The weights that fit the labels best, and how much doubt remains about them."""

    weight: Floats  # (classes, inputs)
    bias: Floats
    space: Space
    directions: Floats  # orthonormal rows: those of `space` about which the labels tell
    learnt: Floats  # the share of the prior's variance that they removed along each

    def __call__(self, inputs: Floats) -> Floats:
        return inputs @ self.weight.T + self.bias

    def variance(self, inputs: Floats) -> Floats:
        """Return the variance that remains in each beat's logits."""
        points = self.space(inputs)
        return np.vecdot(points, points) - (points @ self.directions.T) ** 2 @ self.learnt

    def covariance(self, inputs: Floats) -> Floats:
        """Return it between each pair of beats."""
        points = self.space(inputs)
        known = points @ self.directions.T * np.sqrt(self.learnt)
        return points @ points.T - known @ known.T

    def added_to(self, model: Model, labels: int) -> Model:
        weights = {
            name: np.ascontiguousarray(model.weights.get(name, 0) + array)
            for name, array in (("correction.weight", self.weight), ("correction.bias", self.bias))
        }
        return model.with_weights(weights).personalised_on(
            f"{labels:,} reviewed beats of a patient"
        )


def fit_correction(model: Model, inputs: Inputs, logits: Floats, classes: Integers) -> Correction:
    """Fit the labelled ones among all of a patient's beats, as `prediction.embed` describes them."""
    space = _space(inputs, model.features.size)
    rows = _examples(logits, classes)
    points = space(inputs[rows])
    directions, strengths = _principal_directions(points)
    learnt = strengths / (strengths + LABEL_NOISE)
    basis = directions.T * np.sqrt(1 - learnt)  # the loss is nearly round in it
    solution = basis @ _minimise(points @ basis, 1 - learnt, logits[rows], classes[rows])
    weight = (solution[:-1].T * space.scale).astype(np.float32)
    bias = (solution[-1] * COMMON_VARIANCE**0.5 - weight @ space.centre).astype(np.float32)
    return Correction(weight, bias, space, directions, learnt)


def _space(inputs: Inputs, features: int) -> Space:
    sample = inputs[:: len(inputs) // 2000 + 1]
    parts = np.split(sample.var(axis=0), [features])
    scales = [
        np.full(len(part), np.sqrt(variance / (part.sum() + 1)), np.float32)
        for part, variance in zip(parts, (FEATURE_VARIANCE, EMBEDDING_VARIANCE), strict=True)
    ]
    return Space(sample.mean(axis=0), np.concatenate(scales))


def _examples(logits: Floats, classes: Integers) -> Integers:
    """Return the labelled rows. Of a large class: those that surprise most, and an even spread."""
    chosen, half = [], MOST_OF_A_CLASS // 2
    for label in range(len(CLASSES)):
        rows = np.flatnonzero(classes == label)
        rows = rows[log_softmax(logits[rows], axis=1)[:, label].argsort(kind="stable")]
        chosen += [rows[:half], rows[half :: max(1, -(-len(rows[half:]) // half))]]
    return np.concatenate(chosen)


def _principal_directions(points: Floats) -> tuple[Floats, Floats]:
    _, lengths, directions = np.linalg.svd(points, full_matrices=False)
    return directions, lengths**2


def _minimise(points: Floats, penalty: Floats, logits: Floats, classes: Integers) -> Floats:
    """Return the (columns, classes) weights with the least cross-entropy plus weighted squares."""
    shape, truth = (points.shape[1], len(CLASSES)), np.eye(len(CLASSES))[classes]
    if not len(points):
        return np.zeros(shape)
    points = points.astype(float)

    def loss_and_slope(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(shape)
        fitted, pull = log_softmax(logits + points @ weights, axis=1), penalty[:, None] * weights
        slope = points.T @ (np.exp(fitted) - truth) + pull
        return (pull * weights).sum() / 2 - (fitted * truth).sum(), slope.ravel()

    start = np.zeros(shape).ravel()
    best = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options={"maxiter": 80})
    return best.x.reshape(shape)
