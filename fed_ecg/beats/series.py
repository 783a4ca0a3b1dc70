"""Looking along a series that has one row a beat."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fed_ecg.recordings.recording import Floats


def intervals(times: Floats) -> Floats:
    """Return the seconds before each beat, within what a heart can do."""
    between = np.diff(times)
    first = np.median(between[:9]) if len(between) else 0.8
    return np.clip(np.r_[first, between], 0.15, 3).astype(np.float32)


def shifted(series: Floats, beats: int) -> Floats:
    """Return, for each beat, the value so many beats later."""
    return series.take(np.arange(len(series)) + beats, axis=0, mode="clip")


def sorted_around(series: Floats, reach: int) -> Floats:
    """Return, for each beat, the sorted values within `reach` beats. Column `reach` is the median."""
    return np.sort(sliding_window_view(np.pad(series, reach, mode="reflect"), 2 * reach + 1))


def mean_around(series: Floats, reach: int = 12) -> Floats:
    """Return, for each beat, the mean of the values within `reach` beats."""
    from scipy.ndimage import uniform_filter1d

    return uniform_filter1d(series, 2 * reach + 1, axis=0)
