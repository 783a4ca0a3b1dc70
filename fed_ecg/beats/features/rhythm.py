"""Each beat's timing, against the rhythm around it. Intervals are logarithms, so minus is a ratio."""

import numpy as np

from fed_ecg.beats.series import intervals, mean_around, shifted, sorted_around
from fed_ecg.recordings.recording import Floats

RHYTHM_SIZE = 42
OWN_INTERVALS = [4, 5, 6]  # the columns of the interval before last, the last and the next
ABRUPT = 0.17  # a change of interval that starts a new run


def rhythm_features(times: Floats) -> tuple[Floats, Floats]:
    """Return (beats, RHYTHM_SIZE) features, and a lateness: below 0 for early or racing beats."""
    seconds = intervals(times)
    before = np.log(seconds)
    after, change = shifted(before, 1), before - shifted(before, -1)
    pair = np.log((seconds + shifted(seconds, 1)) / 2)  # an early beat and its pause cancel out
    recent = np.sort([shifted(before, -k) for k in range(1, 6)], axis=0)[2]
    usual, lasting = sorted_around(pair, 8)[:, 8], sorted_around(pair, 60)[:, 60]
    resting = np.quantile(usual, 0.85)
    jitter = sorted_around(np.abs(change), 15)[:, [8, 15, 24]].T + 0.01
    lateness = before - usual

    deviations = [lateness, before - recent, after - before, pair - recent]
    ratios = [
        *(shifted(before, k) - usual for k in range(-5, 4)),
        *(sorted_around(before, 10)[:, [2, 6, 14, 18]].T - usual),
        *(lasting - usual, np.median(before) - usual, usual - resting),
        *(before - lasting, before - resting, change, *deviations[1:]),
        *_runs(before - resting, change),
    ]
    columns = [
        *np.arcsinh(8 * np.array(ratios)),
        *(np.arcsinh(each / scale / 2) for each in deviations for scale in jitter[:2]),
        *(2 * usual + 0.5, 2 * before + 0.5),
        *(np.log(jitter) + 3),
        8 * mean_around(np.minimum(np.abs(lateness), 0.3)),
        2 * mean_around((np.abs(lateness) < 0.04).astype(np.float32)),
    ]
    racing = np.minimum(0, usual - resting + 0.25)
    return np.stack(columns, axis=1, dtype=np.float32), (lateness + racing).astype(np.float32)


def _runs(before: Floats, change: Floats) -> Floats:
    """Describe the steady run that each beat is in. Unlike effort, a tachycardia starts at once."""
    starts = np.union1d(0, np.flatnonzero(np.abs(change) > ABRUPT))
    lengths = np.diff(starts, append=len(before))
    pace = np.add.reduceat(before, starts) / lengths
    entry, leaving = change[starts], np.r_[change[starts[1:]], 0]
    by_run = [entry, leaving, pace, pace - shifted(pace, -1), np.log(lengths) / 16]
    return np.repeat(by_run, lengths, axis=1)
