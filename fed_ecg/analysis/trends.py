"""Heart rate, burden and readable time over a whole recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fed_ecg.analysis.events import RATE_INTERVALS
from fed_ecg.beats.detection.quality import Stretch, readable_intervals, unreadable_before
from fed_ecg.recordings.recording import CLASSES, Beats, Floats, Integers


@dataclass(frozen=True)
class Trend:
    """Figures for successive periods. A figure is NaN where nothing could be read."""

    edges: Floats  # seconds; one more than there are periods
    counts: Integers  # (periods, classes)
    heart_rate: Floats  # beats a minute
    unreadable: Floats  # seconds

    @property
    def burden(self) -> Floats:
        """Each class's share of a period's beats, in per cent."""
        return _ratio(100 * self.counts, self.counts.sum(axis=1, keepdims=True))


def trend(beats: Beats, unreadable: Sequence[Stretch], seconds: float, period: float) -> Trend:
    """Sum up each `period` of a recording that lasts `seconds`, such as each hour."""
    edges = np.append(np.arange(0, max(seconds, 1e-9), period), seconds)
    periods = len(edges) - 1
    index = np.searchsorted(edges[1:-1], beats.times, "right")
    counts = np.bincount(index * len(CLASSES) + beats.classes, minlength=periods * len(CLASSES))
    rr = readable_intervals(beats.times, unreadable)
    known = np.isfinite(rr)
    number, total = (np.bincount(index[known], weights, periods) for weights in (None, rr[known]))
    lost = np.diff(unreadable_before(edges, unreadable))
    return Trend(edges, counts.reshape(periods, -1), _ratio(60 * number, total), lost)


def momentary_rates(beats: Beats, unreadable: Sequence[Stretch]) -> Floats:
    """Return the heart rate over the RATE_INTERVALS that end at each beat, if all are readable."""
    rr = readable_intervals(beats.times, unreadable)
    rr = np.append(rr, np.nan)  # `convolve` refuses an empty array
    return 60 * RATE_INTERVALS / np.convolve(rr, np.ones(RATE_INTERVALS))[: len(beats)]


def _ratio(above: Floats | Integers, below: Floats | Integers) -> Floats:
    return above / np.where(below > 0, below, np.nan)
