"""From the beats' times to their classes, the same for a whole recording and for a live buffer."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from fed_ecg.analysis.pacing import paced
from fed_ecg.analysis.trends import intervals
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.model.model import Model
from fed_ecg.model.training import predict
from fed_ecg.recordings.recording import CLASSES, Beats, Floats, Integers, N, Q

BLOCK_BEATS = 12_000  # whose features are held at once
CONTEXT_BEATS = 60  # either side of a beat, that its features depend on
HALF_QRS = 0.1  # seconds
MARGIN = 1  # seconds of signal either side of a beat, that its features depend on


def beat_probabilities(
    model: Model, signal: Floats, times: Floats, unreadable: Sequence[Stretch]
) -> Floats:
    """Return (beats, classes). `signal` is cleaned at `model.features.rate`."""
    blocks = (predict(model, block) for block in beat_features(model, signal, times, unreadable))
    return np.concatenate([np.empty((0, len(CLASSES)), np.float32), *blocks])


def beat_features(
    model: Model, signal: Floats, times: Floats, unreadable: Sequence[Stretch]
) -> Iterator[Floats]:
    """Yield the beats' features in order, a block at a time."""
    excess = _excess(times, unreadable)
    count = -(-len(times) // BLOCK_BEATS)
    for index in range(count):
        start, stop = index * len(times) // count, (index + 1) * len(times) // count
        lead_in = min(start, CONTEXT_BEATS)
        around = slice(start - lead_in, stop + CONTEXT_BEATS)
        spliced = _spliced(signal, model.features.rate, times[around], excess[around])
        yield model.features.extract(*spliced)[lead_in:][: stop - start]


def beat_classes(
    cleaned: Floats, times: Floats, probabilities: Floats, unreadable: Sequence[Stretch] = ()
) -> Integers:
    """Return each beat's likeliest class. `cleaned` is at RATE.

    A beat that only looks ectopic, because it is paced or a part of its QRS complex is lost, is Q.
    """
    classes = probabilities.argmax(axis=1)
    classes[paced(cleaned, Beats(times, classes))] = Q
    lost = np.ravel([stretch[:2] for stretch in unreadable if stretch.reason != "noisy"])
    cut = lost.searchsorted(times - HALF_QRS) != lost.searchsorted(times + HALF_QRS)
    classes[cut & (classes != N)] = Q
    return classes


def _excess(times: Floats, unreadable: Sequence[Stretch]) -> Floats:
    """Return by how much each interval that spans unreadable time outlasts those around it."""
    readable = intervals(Beats(times, np.zeros(len(times), int)), unreadable)
    known = np.isfinite(readable)
    total, count = uniform_filter1d([np.nan_to_num(readable), known], 17)
    usual = (total + 0.8e-6) / (count + 1e-6)  # 0.8 s where no interval nearby is readable
    return np.where(known, 0, np.diff(times, prepend=times[:1]) - usual).clip(0)


def _spliced(signal: Floats, rate: int, times: Floats, excess: Floats) -> tuple[Floats, Floats]:
    """Return the beats' own signal without the excess, so that none by a gap looks early or late."""
    cuts = np.rint(np.r_[0, excess[1:]] * rate).astype(int)
    after = np.flatnonzero(cuts)
    kept = times[after] - times[after - 1] - excess[after]
    seams = np.rint((times[after - 1] + 0.6 * kept) * rate).astype(int)  # after the T wave
    starts = np.r_[max(0, int((times[0] - MARGIN) * rate)), seams + cuts[after]]
    stops = np.r_[seams, int((times[-1] + MARGIN) * rate)]
    pieces = [signal[start:stop] for start, stop in zip(starts, stops, strict=True)]
    return np.concatenate(pieces), times - (starts[0] + cuts.cumsum()) / rate
