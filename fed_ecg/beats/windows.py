"""Cutting the signal around each beat."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fed_ecg.beats.series import median
from fed_ecg.recordings.recording import Floats, Integers

SEARCH = np.arange(-24, 25)  # samples at 180 Hz in which a QRS complex's centre is sought
WILD = 1e4  # times the usual beat; an artefact is cut off there, so that nothing overflows
SEARCH_WIDTH = 9  # samples, of the Gaussian that weighs them
MANY = 150  # windows, from which it pays to copy each as a slice
LEAD_WEIGHTS = np.array([1, 0.3], np.float32)


def cut(signal: Floats, positions: Floats | Integers, offsets: Integers) -> Floats:
    """Return (beats, leads, offsets) samples. Past the signal's ends its edge value repeats."""
    whole = np.floor(positions).astype(int)
    if len(positions) >= MANY and positions.dtype.kind != "f" and (np.diff(offsets) == 1).all():
        return _slices(signal, whole + offsets[0], len(offsets))
    index = whole[:, None] + offsets
    windows = _rows(signal, index)
    if positions.dtype.kind == "f":
        fraction = (positions - whole).astype(np.float32)[:, None, None]
        windows += fraction * (_rows(signal, index + 1) - windows)
    return windows


def _slices(signal: Floats, starts: Integers, size: int) -> Floats:
    """As `_rows` for consecutive samples, which it copies several times as fast."""
    inside = (starts >= 0) & (starts <= len(signal) - size)
    if not inside.any():
        return _rows(signal, starts[:, None] + np.arange(size))
    windows = sliding_window_view(signal, size, axis=0)[starts * inside]
    windows[~inside] = _rows(signal, starts[~inside, None] + np.arange(size))
    return np.ascontiguousarray(windows)


def _rows(signal: Floats, index: Integers) -> Floats:
    if signal.flags.c_contiguous:  # `take` would first copy all of any other array
        return np.ascontiguousarray(signal.take(index, axis=0, mode="clip").swapaxes(1, 2))
    return np.ascontiguousarray(signal[index.clip(0, len(signal) - 1)].swapaxes(1, 2))


def qrs_centres(signal: Floats, positions: Integers) -> Floats:
    """Move each position to the centre of its slope energy, wherever an annotator or detector put it."""
    around = cut(signal, positions, np.arange(SEARCH[0] - 1, SEARCH[-1] + 2))
    energy = (around[..., 2:] - around[..., :-2]) ** 2
    weights = LEAD_WEIGHTS[: signal.shape[1]] / (median(np.einsum("blt->bl", energy)) + 1e-20)
    energy = np.minimum(np.einsum("blt,l->bt", energy, weights), WILD**2)
    offsets = SEARCH.astype(np.float32)
    centres = np.zeros(len(positions), np.float32)
    for _ in range(3):  # mean shift
        near = energy * np.exp(np.square(offsets - centres[:, None]) * (-0.5 / SEARCH_WIDTH**2))
        centres = near @ offsets / (np.einsum("bt->b", near) + 1e-12)
    return positions + centres


def upright_scale(template: Floats) -> Floats:
    """Return the factor for each lead that makes a (leads, samples) QRS upright and of height 1."""
    height = np.ptp(template, axis=1)
    height = np.maximum(height, height.max() / 4) + 1e-12  # a faint lead stays faint
    sign = np.where(template.max(axis=1) >= -template.min(axis=1), 1, -1)
    return (sign / height).astype(np.float32)[:, None]
