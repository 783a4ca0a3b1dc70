"""Cutting the signal around each beat."""

import numpy as np

from fed_ecg.recordings.recording import Floats, Integers

SEARCH = np.arange(-24, 25)  # samples at 180 Hz in which a QRS complex's centre is sought


def cut(signal: Floats, positions: Floats | Integers, offsets: Integers) -> Floats:
    """Return (beats, leads, offsets) samples. Past the signal's ends its edge value repeats."""
    whole = np.floor(positions).astype(int)
    index = whole[:, None] + offsets
    windows = signal.take(index, axis=0, mode="clip")
    if np.issubdtype(positions.dtype, np.floating):
        fraction = (positions - whole).astype(np.float32)[:, None, None]
        windows += fraction * (signal.take(index + 1, axis=0, mode="clip") - windows)
    return np.ascontiguousarray(windows.transpose(0, 2, 1))


def qrs_centres(signal: Floats, positions: Integers) -> Floats:
    """Move each position to the centre of its slope energy, wherever an annotator or detector put it."""
    around = cut(signal, positions, np.arange(SEARCH[0] - 1, SEARCH[-1] + 2))
    energy = (around[..., 2:] - around[..., :-2]) ** 2
    energy /= np.median(energy.sum(axis=2), axis=0)[:, None] + 1e-20
    energy = energy[:, 0] + 0.3 * energy[:, 1:].sum(axis=1)
    offsets = SEARCH.astype(np.float32)
    centres = np.zeros(len(positions), np.float32)
    for _ in range(3):  # mean shift
        near = energy * np.exp(-0.5 * ((offsets - centres[:, None]) / 9) ** 2)
        centres = near @ offsets / (near.sum(axis=1) + 1e-12)
    return positions + centres


def upright_scale(template: Floats) -> Floats:
    """Return the factor for each lead that makes a (leads, samples) QRS upright and of height 1."""
    height = np.ptp(template, axis=1)
    height = np.maximum(height, height.max() / 4) + 1e-12  # a faint lead stays faint
    sign = np.where(template.max(axis=1) >= -template.min(axis=1), 1, -1)
    return (sign / height).astype(np.float32)[:, None]
