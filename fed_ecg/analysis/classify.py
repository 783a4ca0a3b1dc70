"""From prepared beats to their classes, the same for a whole recording and for a live buffer."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from fed_ecg.analysis.pacing import paced
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.heart import WAVE
from fed_ecg.beats.detection.quality import lost_edges
from fed_ecg.beats.prepare import Prepared
from fed_ecg.beats.series import running_median
from fed_ecg.beats.storage import unload
from fed_ecg.beats.windows import cut
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import predict
from fed_ecg.recordings.recording import CLASSES, Beats, F, Floats, Integers, N, Q, V

HALF_QRS = 0.1  # seconds
FADED = 0.3  # of the height of the 30 beats around it
RULED_BEATS = 2000  # judged together, so that a pacemaker's rate may change over the day


def beat_probabilities(model: Model, prepared: Prepared) -> Floats:
    """Return (beats, classes)."""
    blocks = prepared.map_features(partial(predict, model), prepared.times)
    return np.concatenate([np.empty((0, len(CLASSES)), np.float32), *blocks])


def with_q_rules(prepared: Prepared, times: Floats, calls: Integers) -> Integers:
    """Return the classes, with Q where a beat only looks ectopic: paced, faded or partly lost."""
    classes, count = calls.copy(), len(times) // RULED_BEATS + 1
    for block in map(Beats, np.array_split(times, count), np.array_split(classes, count)):
        block.classes[paced(prepared.signal, block)] = Q
        if (is_wide := (block.classes == V) | (block.classes == F)).any():
            block.classes[is_wide & _faded(prepared.signal, block.times)] = Q
        unload(prepared.signal)
    lost = lost_edges(prepared.unreadable)
    is_cut = lost.searchsorted(times - HALF_QRS) != lost.searchsorted(times + HALF_QRS)
    classes[is_cut & (classes != N)] = Q
    return classes


def _faded(cleaned: Floats, times: Floats) -> NDArray[np.bool_]:
    """Tell which beats are far smaller than those around them, as by a poor contact."""
    heights = np.ptp(cut(cleaned, np.rint(times * RATE).astype(int), WAVE), axis=2).max(axis=1)
    return heights < FADED * running_median(heights, 15, 15)
