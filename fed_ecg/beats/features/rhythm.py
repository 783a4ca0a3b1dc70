"""Each beat's timing, against the rhythm around it. Intervals are logarithms, so minus is a ratio."""

import numpy as np
from numpy.typing import ArrayLike

from fed_ecg.beats.series import (
    intervals,
    mean_around,
    median,
    quantile,
    shifted,
    sorted_around,
    squashed,
)
from fed_ecg.recordings.recording import Floats

NEIGHBOURS = np.arange(-5, 4)  # 0 is the interval that ends at the beat, and 1 the one after it
DEVIATIONS = ("own_vs_usual", "own_vs_recent", "next_vs_own", "pair_vs_recent")
COLUMNS = (
    # Ratios of intervals. `rhythm_features` defines the usual, recent, lasting and resting ones.
    *(f"interval_{index:+}_vs_usual" for index in NEIGHBOURS),
    *(f"percentile_{share}_vs_usual" for share in (10, 30, 70, 90)),  # of the 21 nearest
    *("lasting_vs_usual", "overall_vs_usual", "usual_vs_resting"),
    *("own_vs_lasting", "own_vs_resting", "own_vs_previous", *DEVIATIONS[1:]),
    *("run_entry", "run_exit", "run_vs_resting", "run_vs_previous_run", "run_length"),
    # The deviations again, in units of how much the intervals nearby change anyway.
    *(f"{name}_in_{jitter}_jitter" for name in DEVIATIONS for jitter in ("low", "middle")),
    *("usual_interval", "own_interval", "low_jitter", "middle_jitter", "high_jitter"),
    *("irregularity", "share_on_time"),
)
OWN_INTERVALS = [COLUMNS.index(f"interval_{index:+}_vs_usual") for index in (-1, 0, 1)]

ABRUPT = 0.17  # a change of interval that starts a new run
ON_TIME, FAR_OFF = 0.04, 0.3  # deviations from the usual interval
RACING = 0.25  # by which the usual interval must undercut the resting one
LEAST_JITTER = 0.01
RATIO_GAIN = 8  # a ratio's column is linear up to about an eighth, and logarithmic beyond
# These bring the other columns to about 0 ± 1.
INTERVAL_GAIN, INTERVAL_SHIFT, JITTER_SHIFT, LENGTH_GAIN = 2, 0.5, 3, 1 / 16


def rhythm_features(times: Floats) -> tuple[Floats, Floats]:
    """Return (beats, COLUMNS) features, and a lateness: below 0 for early or racing beats."""
    seconds = intervals(times)
    own = np.log(seconds)
    neighbours = shifted(own, NEIGHBOURS)
    earlier, (previous, _, following) = neighbours[:5], neighbours[4:7]
    pair = np.log((seconds + shifted(seconds, 1)) / 2)  # an early beat and its pause cancel out
    recent = np.sort(earlier, axis=0)[2]
    usual, lasting = sorted_around(pair, 8)[:, 8], sorted_around(pair, 60)[:, 60]
    resting = quantile(usual, 0.85)
    change, lateness = own - previous, own - usual
    jitter = sorted_around(np.abs(change), 15)[:, [8, 15, 24]].T + LEAST_JITTER

    deviations = np.array([lateness, own - recent, following - own, pair - recent])
    ratios: list[ArrayLike] = [
        neighbours - usual,
        sorted_around(own, 10)[:, [2, 6, 14, 18]].T - usual,
        [lasting - usual, median(own) - usual, usual - resting],
        [own - lasting, own - resting, change],
        deviations[1:],
        _runs(own - resting, change),
    ]
    unrest = [8 * np.minimum(np.abs(lateness), FAR_OFF), 2.0 * (np.abs(lateness) < ON_TIME)]
    columns = [
        squashed(RATIO_GAIN * np.concatenate(ratios, dtype=np.float32)),
        squashed(deviations[:, None] / jitter[:2] / 2).reshape(-1, len(times)),
        INTERVAL_GAIN * np.array([usual, own]) + INTERVAL_SHIFT,
        np.log(jitter) + JITTER_SHIFT,
        mean_around(np.transpose(unrest)).T,
    ]
    racing = np.minimum(0, usual - resting + RACING)
    return np.concatenate(columns, dtype=np.float32).T, lateness + racing


def _runs(own: Floats, change: Floats) -> Floats:
    """Describe the steady run that each beat is in. Unlike effort, a tachycardia starts at once."""
    edges = np.flatnonzero(np.concatenate([[True], np.abs(change[1:]) > ABRUPT, [True]]))
    starts, lengths = edges[:-1], edges[1:] - edges[:-1]
    pace = np.add.reduceat(own, starts) / lengths
    entry = change[starts]
    by_run = [entry, np.append(entry[1:], [0]), pace, pace - shifted(pace, -1)]
    return np.repeat([*by_run, LENGTH_GAIN * np.log(lengths)], lengths, axis=1)
