"""Whether a beat called with probability p is right that often."""

import numpy as np

from fed_ecg.recordings.recording import Floats, Integers

BINS = 15


def calibration_bins(probabilities: Floats, classes: Integers) -> Floats:
    """Return, by confidence bin, the count of beats, of right calls, and the summed confidence."""
    confidence = probabilities.max(axis=1)
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    right = probabilities.argmax(axis=1) == classes
    return np.array([np.bincount(bins, each, BINS) for each in (None, right, confidence)], float)


def calibration_error(bins: Floats) -> float:
    """Return the expected calibration error, in per cent."""
    beats, right, confidence = bins
    return round(float(100 * np.abs(right - confidence).sum() / beats.sum()), 3)
