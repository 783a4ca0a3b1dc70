"""Looking along a series, of beats or of frames. Beyond its ends, a series is its mirror image."""

from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import bottleneck
import numpy as np
from numpy.typing import NDArray

from fed_ecg.recordings.recording import Floats, Integers

USUAL_INTERVAL = 0.8  # seconds, where nothing tells


def intervals(times: Floats) -> Floats:
    """Return the seconds before each beat, within what a heart can do."""
    between = times[1:] - times[:-1]
    first = median(between[:9]) if len(between) else USUAL_INTERVAL
    return np.append(first, between).clip(0.15, 3).astype(np.float32)


def shifted(series: Floats, beats: int | Integers) -> Floats:
    """Return, for each beat, the value so many beats later. Several shifts give a row each."""
    return series.take(np.add.outer(beats, np.arange(len(series))), axis=0, mode="clip")


def sorted_around(series: Floats, reach: int) -> Floats:
    """Return, for each beat, the sorted values within `reach` beats. Column `reach` is the median."""
    padded = series[_mirror(len(series), reach, reach, "reflect")]
    shape, step = (len(series), 2 * reach + 1), padded.itemsize
    return np.sort(np.ndarray(shape, padded.dtype, padded, strides=(step, step)))


def mean_around(series: Floats, reach: int = 12) -> Floats:
    """Return, for each beat, the mean of the values within `reach` beats."""
    return running_mean(series, reach, reach, axis=0).astype(series.dtype)


def median(values: Floats) -> Floats:
    """The median along the first axis. For few values NumPy's takes ten times as long."""
    return quantile(values, 0.5)


def quantile(values: Floats, share: float) -> Floats:
    below, fraction = divmod(share * (len(values) - 1), 1)
    ordered = np.sort(values, axis=0)
    low = ordered[int(below)]
    return low + (ordered[int(below) + 1] - low) * fraction if fraction else low


def squashed(values: Floats) -> Floats:
    """The inverse hyperbolic sine: linear near 0, logarithmic beyond 1. NumPy's is 5 times slower."""
    return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)


def runs(mask: NDArray[np.bool_]) -> list[slice]:
    """Return each stretch in which a mask is true."""
    padded = np.concatenate([[False], mask, [False]])
    edges = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(map(slice, edges[::2], edges[1::2], strict=True))


def spells(values: Floats, high: float, low: float) -> list[slice]:
    """Return each stretch that stays above `low` and at some point exceeds `high`."""
    return [run for run in runs(values > low) if values[run].max() > high]


def mirrored(series: NDArray, back: int, ahead: int, axis: int = -1) -> NDArray:
    """Extend a series at both ends."""
    return series.take(_mirror(series.shape[axis], back, ahead, "symmetric"), axis)


def _running(function: Callable[..., Floats]) -> Callable[..., Floats]:
    def running(series: NDArray, back: int, ahead: int, axis: int = -1) -> Floats:
        """Sum up the values from `back` places before each one to `ahead` places after it."""
        padded = mirrored(series, back, ahead, axis).astype(float, copy=False)
        whole = function(padded, back + ahead + 1, axis=axis)
        return whole[back + ahead :] if axis == 0 else whole[..., back + ahead :]

    return running


running_mean, running_median = _running(bottleneck.move_mean), _running(bottleneck.move_median)
running_min, running_max = _running(bottleneck.move_min), _running(bottleneck.move_max)


def _mirror(length: int, back: int, ahead: int, mode: Literal["reflect", "symmetric"]) -> Integers:
    pad = _cached_mirror if length < 6000 else _cached_mirror.__wrapped__
    return pad(length, back, ahead, mode)


@lru_cache(256)  # a live stream asks for the same few again and again
def _cached_mirror(
    length: int, back: int, ahead: int, mode: Literal["reflect", "symmetric"]
) -> Integers:
    turn = mode == "symmetric"  # whether the end value is repeated
    period = max(1, 2 * (length - 1 + turn))
    index = np.arange(-back, length + ahead) % period
    return np.minimum(index, period - turn - index)
