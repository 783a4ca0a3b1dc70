"""Each beat's timing, against the rhythm around it."""

import numpy as np

from fed_ecg.beats.series import intervals, mean_around, shifted, sorted_around
from fed_ecg.recordings.recording import Floats

RHYTHM_SIZE = 32


def rhythm_features(times: Floats) -> tuple[Floats, Floats]:
    """Return (beats, RHYTHM_SIZE) features, and each beat's lateness: log(interval / usual one)."""
    seconds = intervals(times)
    before = np.log(seconds)
    after = shifted(before, 1)
    pair = np.log((seconds + shifted(seconds, 1)) / 2)  # an early beat and its pause cancel out
    usual, lasting = sorted_around(pair, 8)[:, 8], sorted_around(pair, 60)[:, 60]
    recent = np.sort([shifted(before, -k) for k in range(1, 6)], axis=0)[2]
    lateness = before - usual
    change = before - shifted(before, -1)
    jitter = sorted_around(np.abs(change), 15)[:, [8, 15, 24]].T + 0.01

    ratios = [
        *(shifted(before, k) - usual for k in range(-5, 4)),
        *(sorted_around(before, 10)[:, [2, 6, 14, 18]].T - usual),
        *(lasting - usual, np.median(before) - usual, before - lasting),
        *(before - recent, change, after - before),
    ]
    surprises = [
        x / scale for x in (lateness, before - recent, after - before) for scale in jitter[:2]
    ]
    columns = [
        *np.arcsinh(8 * np.array(ratios)),
        *np.arcsinh(np.array(surprises) / 2),
        *(2 * usual + 0.5, 2 * before + 0.5),
        *(np.log(jitter) + 3),
        8 * mean_around(np.minimum(np.abs(lateness), 0.3)),
        2 * mean_around((np.abs(lateness) < 0.04).astype(np.float32)),
    ]
    return np.stack(columns, axis=1), lateness
