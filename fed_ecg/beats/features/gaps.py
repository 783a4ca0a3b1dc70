"""What is lost of a recording, kept from making its beats look odd."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fed_ecg.beats.detection.quality import Stretch, readable_intervals
from fed_ecg.beats.series import USUAL_INTERVAL, mean_around, quantile, running_max, running_min
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import Floats, Integers

MARGIN = 1  # seconds of signal either side of a beat, that its features depend on
QRS = np.arange(-14, 15)  # samples at 180 Hz
# Of a lead's usual steepness: it is off below the first, and may be below the second.
FLAT, WEAK = 0.02, 0.3
RUN = 8  # beats either side, over which a weak lead's waves must recur if they are beats
RECURRING = 0.3  # the length of the mean of waves of length 1


def excess(times: Floats, unreadable: Sequence[Stretch]) -> Floats:
    """Return by how much each interval that spans unreadable time outlasts those around it."""
    if not (unreadable and len(times)):
        return np.zeros(len(times))
    return excess_where(times, np.isnan(readable_intervals(times, unreadable)))


def excess_where(times: Floats, unknown: NDArray[np.bool_]) -> Floats:
    """As `excess`, for the intervals before the beats that `unknown` marks, which has the first."""
    between = np.diff(times, prepend=times[:1])
    total, count = mean_around(np.column_stack([between * ~unknown, ~unknown]), 8).T
    usual = (total + 1e-6 * USUAL_INTERVAL) / (count + 1e-6)
    return np.where(unknown, between - usual, 0).clip(0)


def spliced(signal: Floats, rate: int, times: Floats, excess: Floats) -> tuple[Floats, Floats]:
    """Return the beats' own signal without the excess, so that none by a gap looks early or late."""
    first = min(max(0, int((times[0] - MARGIN) * rate)), len(signal) - 1)
    last = int((times[-1] + MARGIN) * rate)
    if not excess[1:].any():
        return signal[first:last], times - first / rate
    cuts = np.rint(np.r_[0, excess[1:]] * rate).astype(int)
    after = np.flatnonzero(cuts)
    kept = times[after] - times[after - 1] - excess[after]
    seams = np.rint((times[after - 1] + 0.6 * kept) * rate).astype(int)  # after the T wave
    starts, stops = np.r_[first, seams + cuts[after]], np.r_[seams, last]
    pieces = [signal[start:stop] for start, stop in zip(starts, stops, strict=True)]
    return np.concatenate(pieces), times - (starts[0] + cuts.cumsum()) / rate


def leads_off(signal: Floats, positions: Integers) -> NDArray[np.bool_]:
    """Return (beats, leads): whether a lead is off at a beat that the other lead shows."""
    if signal.shape[1] == 1:
        return np.zeros((len(positions), 1), bool)
    waves = cut(signal, positions, QRS)
    slopes = waves[..., 1:] - waves[..., :-1]
    steepness = np.sqrt(np.einsum("...i,...i", slopes, slopes))
    usual = quantile(steepness, 0.75)
    strength = steepness / (np.maximum(usual, usual.max() / 2) + 1e-20)
    if not (weak := strength < WEAK).any():
        return weak
    waves -= waves.mean(axis=2, keepdims=True)
    waves /= np.linalg.norm(waves, axis=2, keepdims=True) + 1e-30
    random = np.linalg.norm(mean_around(waves, RUN), axis=2) < RECURRING
    off = (strength < FLAT) | (weak & (running_max(random, RUN, RUN, axis=0) > 0))
    lasting = running_min(off, 1, 1, axis=0)  # the jump to a rail distorts the beats beside it
    off |= running_max(lasting, 2, 2, axis=0) > 0
    return off & (strength < strength.max(axis=1, keepdims=True))
