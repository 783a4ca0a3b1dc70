"""From the beats' times to their classes, the same for a whole recording and for a live buffer."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from fed_ecg.analysis.pacing import paced
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.heart import WAVE
from fed_ecg.beats.detection.quality import Stretch, lost_edges
from fed_ecg.beats.features.sets import BLOCK_BEATS
from fed_ecg.beats.windows import cut
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import predict
from fed_ecg.recordings.recording import CLASSES, Beats, F, Floats, Integers, N, Q, V

HALF_QRS = 0.1  # seconds
FADED = 0.3  # of the height of the beats around it


def beat_probabilities(
    model: Model, signal: Floats, times: Floats, unreadable: Sequence[Stretch]
) -> Floats:
    """Return (beats, classes). `signal` is cleaned at `model.features.rate`."""
    blocks = (predict(model, block) for block in model.features.blocks(signal, times, unreadable))
    return np.concatenate([np.empty((0, len(CLASSES)), np.float32), *blocks])


def beat_classes(
    cleaned: Floats, times: Floats, probabilities: Floats, unreadable: Sequence[Stretch] = ()
) -> Integers:
    """Return each beat's likeliest class. `cleaned` is at RATE.

    A beat that only looks ectopic, because it is paced, has faded or is partly lost, is Q.
    """
    classes = probabilities.argmax(axis=1)
    classes[paced(cleaned, Beats(times, classes))] = Q
    lost = lost_edges(unreadable)
    is_cut = lost.searchsorted(times - HALF_QRS) != lost.searchsorted(times + HALF_QRS)
    classes[is_cut & (classes != N)] = Q
    classes[np.isin(classes, (V, F)) & _faded(cleaned, times)] = Q
    return classes


def _faded(cleaned: Floats, times: Floats) -> NDArray[np.bool_]:
    """Tell which beats are far smaller than those around them, as by a poor contact."""
    blocks = np.array_split(np.rint(times * RATE).astype(int), len(times) // BLOCK_BEATS + 1)
    heights = np.concatenate([np.ptp(cut(cleaned, b, WAVE), axis=2).max(axis=1) for b in blocks])
    return heights < FADED * median_filter(heights, 31)
