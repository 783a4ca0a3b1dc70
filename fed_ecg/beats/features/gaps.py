"""What is lost of a recording, kept from making its beats look odd."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from fed_ecg.beats.detection.quality import Stretch, readable_intervals
from fed_ecg.beats.series import mean_around
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import Floats, Integers

MARGIN = 1  # seconds of signal either side of a beat, that its features depend on
QRS = np.arange(-14, 15)  # samples at 180 Hz
FLAT, WEAK = (
    0.02,
    0.3,
)  # of a lead's usual steepness: it is off below one, and may be below the other
RUN = 8  # beats either side, over which a weak lead's waves must recur if they are beats
RECURRING = 0.3  # the length of the mean of waves of length 1


def excess(times: Floats, unreadable: Sequence[Stretch]) -> Floats:
    """Return by how much each interval that spans unreadable time outlasts those around it."""
    readable = readable_intervals(times, unreadable)
    known = np.isfinite(readable)
    total, count = uniform_filter1d([np.nan_to_num(readable), known], 17)
    usual = (total + 0.8e-6) / (count + 1e-6)  # 0.8 s where no interval nearby is readable
    return np.where(known, 0, np.diff(times, prepend=times[:1]) - usual).clip(0)


def spliced(signal: Floats, rate: int, times: Floats, excess: Floats) -> tuple[Floats, Floats]:
    """Return the beats' own signal without the excess, so that none by a gap looks early or late."""
    cuts = np.rint(np.r_[0, excess[1:]] * rate).astype(int)
    after = np.flatnonzero(cuts)
    kept = times[after] - times[after - 1] - excess[after]
    seams = np.rint((times[after - 1] + 0.6 * kept) * rate).astype(int)  # after the T wave
    starts = np.r_[
        np.clip(int((times[0] - MARGIN) * rate), 0, len(signal) - 1), seams + cuts[after]
    ]
    stops = np.r_[seams, int((times[-1] + MARGIN) * rate)]
    pieces = [signal[start:stop] for start, stop in zip(starts, stops, strict=True)]
    return np.concatenate(pieces), times - (starts[0] + cuts.cumsum()) / rate


def leads_off(signal: Floats, positions: Integers) -> NDArray[np.bool_]:
    """Return (beats, leads): whether a lead is off at a beat that the other lead shows."""
    waves = cut(signal, positions, QRS)
    waves = waves - waves.mean(axis=2, keepdims=True)
    steepness = np.diff(waves).std(axis=2)
    usual = np.quantile(steepness, 0.75, axis=0)
    strength = steepness / (np.maximum(usual, usual.max() / 2) + 1e-30)
    shapes = waves / (np.linalg.norm(waves, axis=2, keepdims=True) + 1e-30)
    random = np.linalg.norm(mean_around(shapes, RUN), axis=2) < RECURRING
    off = (strength < FLAT) | ((strength < WEAK) & maximum_filter1d(random, 2 * RUN + 1, axis=0))
    off = maximum_filter1d(off, 3, axis=0)  # the jump to a rail distorts the beats beside it
    return off & (strength < strength.max(axis=1, keepdims=True))
