"""Which beat to ask about: the one whose answer is expected to put the most errors right."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr, ndtri

from fed_ecg.recordings.recording import CLASSES, Floats, Integers
from fed_ecg.training.correction import LABEL_NOISE, Correction, Inputs

CANDIDATES = 4000  # beats of a long recording that are considered for one question
DRAWS = 400  # doubtful beats that are compared with each other
HUMILITY = 0.03  # how far the variance of a beat's logits flattens its probabilities
BLUNDER = 0.02  # the chance that a sure call is wrong, where no label is near
NEAR = 30  # the variance at which that chance is halved
ALIKE = 0.6  # a similarity of two beats, from -1 to 1
FUTILE = 0.1  # what a beat is still worth if it is like one that got no class


def best_question(
    correction: Correction,
    inputs: Inputs,
    logits: Floats,
    unasked: NDArray[np.bool_],
    futile: Floats,
) -> int | None:
    """Return a beat's index, or None when all were asked.

    `logits` include the correction. `futile` holds the inputs of beats that were skipped or were
    none, so that the same noise isn't asked about again and again.
    """
    if not unasked.any():
        return None
    rng = np.random.default_rng(int(unasked.sum()))
    beats = _candidates(logits, np.flatnonzero(unasked), rng)
    candidates = inputs[beats]
    variance = correction.variance(candidates).clip(0)
    flattened = logits[beats] / np.sqrt(1 + HUMILITY * variance[:, None])
    second, first = np.argsort(flattened)[:, -2:].T
    contest = np.eye(len(CLASSES))[first] - np.eye(len(CLASSES))[second]
    wrong = expit(-np.vecdot(contest, flattened)) + BLUNDER * variance / (variance + NEAR) + 1e-9
    if len(futile):
        wrong[_are_like(correction, candidates, futile)] *= FUTILE

    # Beats are drawn by their risk, and each then stands for so many of the recording's.
    draws = rng.multinomial(DRAWS, wrong / wrong.sum())
    drawn = np.flatnonzero(draws)
    stands_for = draws[drawn] / wrong[drawn] * wrong.sum() / DRAWS
    spread = np.sqrt(variance[drawn] + LABEL_NOISE)
    correlation = correction.covariance(candidates[drawn]) / np.outer(spread, spread)
    correlation *= contest[drawn] @ contest[drawn].T / 2
    return int(beats[drawn[_errors_saved(wrong[drawn], correlation, stands_for).argmax()]])


def _candidates(logits: Floats, beats: Integers, rng: np.random.Generator) -> Integers:
    """Of too many beats, keep the closest calls and a random sample of the others."""
    if len(beats) <= CANDIDATES:
        return beats
    closest = np.argpartition(np.diff(np.sort(logits[beats])[:, -2:])[:, 0], CANDIDATES)
    return beats[
        np.union1d(closest[: CANDIDATES // 4], rng.choice(len(beats), CANDIDATES * 3 // 4))
    ]


def _are_like(correction: Correction, inputs: Floats, others: Floats) -> NDArray[np.bool_]:
    """Tell which beats stand out from the patient's average beat in the way that one of others does."""
    points, examples = (correction.space(each)[:, :-1] for each in (inputs, others))
    sizes = np.vecdot(points, points)[:, None] + np.vecdot(examples, examples)
    return (2 * points @ examples.T > ALIKE * sizes).any(axis=1)


def _errors_saved(wrong: Floats, correlation: Floats, stands_for: Floats) -> Floats:
    """Return, for each beat, the chance that it is wrong times the errors that knowing so removes.

    The margin between a beat's two likeliest classes is taken as Gaussian. Learning that one
    margin is negative shifts those that correlate with it, and some of them change sign.
    """
    margin = -ndtri(wrong)  # in standard deviations
    np.fill_diagonal(correlation, 0)
    shift = np.exp(-(margin**2) / 2) / np.sqrt(2 * np.pi) / wrong  # of a truncated normal's mean
    spread = np.sqrt(1 - correlation**2 * (shift * (shift - margin))[:, None])
    wrong_then = ndtr((correlation * shift[:, None] - margin) / spread)
    return wrong * (1 + (2 * wrong_then - 1).clip(0) @ stands_for)
