"""From a recording and some labels to a patient that a model can learn from."""

import numpy as np

from fed_ecg.model.examples import UNLABELLED
from fed_ecg.recordings.recording import Beats, Floats

SAME_BEAT = 0.15  # seconds within which a label and a detection are one beat, as in EC57


def with_labels(detected: Floats, labels: Beats) -> Beats:
    """Return the labelled beats, and as UNLABELLED the detected ones that no label lies near."""
    bounds = np.r_[-np.inf, labels.times, np.inf]
    after = np.searchsorted(bounds, detected)
    others = detected[
        np.minimum(bounds[after] - detected, detected - bounds[after - 1]) > SAME_BEAT
    ]
    times = np.r_[labels.times, others]
    order = np.argsort(times)
    return Beats(times[order], np.r_[labels.classes, np.full(len(others), UNLABELLED)][order])
