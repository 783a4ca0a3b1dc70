"""Recognise a pacemaker by its wide beats at a rate that no heart holds so steadily."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.windows import cut, qrs_centres
from fed_ecg.recordings.recording import Beats, Floats, N

RUN = 12  # consecutive beats over which a period is measured
PERIODS = (0.63, 1.25)  # seconds; from about 100 a minute a steady wide rhythm may be tachycardia
JITTER = 0.055  # seconds RMS off a run's grid; tape flutter alone gives 0.025
WIDE = 0.018  # seconds: a QRS complex's RMS over that of its slope
DRIFT = 0.009  # of the period, between runs
FEWEST_RUNS = 18
ECTOPIC_SHARE = 0.15  # of the steady beats; below it they are the patient's own
ALIKE = 0.8  # correlation with a paced beat
SHAPE = np.arange(-20, 56)  # samples of the QRS complex and the start of the T wave
QRS = slice(0, 50)  # within SHAPE


def paced(cleaned: Floats, beats: Beats) -> NDArray[np.bool]:
    """Return which beats to relabel Q. Times count from the first row of `cleaned`.

    Half a minute at a fixed rate is evidence enough. A beat called N keeps its class, because
    bundle branch block can be as wide and as steady.
    """
    times, ectopic = beats.times, beats.classes != N
    nothing = np.zeros(len(times), bool)
    if len(times) < RUN + FEWEST_RUNS:
        return nothing
    periods, jitter = _fit_grids(times)
    regular = (jitter < JITTER) & (periods > PERIODS[0]) & (periods < PERIODS[1])
    ectopic_share = np.convolve(ectopic, np.full(RUN, 1 / RUN), "valid")
    if not (regular & (ectopic_share >= ECTOPIC_SHARE)).any():  # as in most patients
        return nothing

    lead = cleaned[:, :1]
    shapes = cut(lead, qrs_centres(lead, np.rint(times * RATE).astype(int)), SHAPE)[:, 0]
    widths = shapes[:, QRS].std(axis=1) / (np.diff(shapes[:, QRS]).std(axis=1) * RATE + 1e-30)
    runs = np.flatnonzero(regular & (np.median(sliding_window_view(widths, RUN), axis=1) > WIDE))
    if len(runs) < FEWEST_RUNS:
        return nothing
    period = np.median(periods[runs])
    steady = runs[np.abs(periods[runs] / period - 1) < DRIFT]
    if len(steady) < max(FEWEST_RUNS, len(runs) / 2):
        return nothing
    if ectopic_share[steady].mean() < ECTOPIC_SHARE:
        return nothing

    shapes -= shapes.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-30
    examples = steady[:: len(steady) // 64 + 1] + RUN // 2
    alike = (shapes @ shapes[examples].T).max(axis=1) > ALIKE
    on_time = np.diff(times, prepend=-np.inf) > 0.8 * period  # a pacemaker waits for its turn
    return alike & on_time & ectopic


def _fit_grids(times: Floats) -> tuple[Floats, Floats]:
    """Return the period of each run of beats, and the RMS distance of its beats from that grid."""
    runs = sliding_window_view(times, RUN)
    steps = np.arange(RUN) - (RUN - 1) / 2
    periods = runs @ steps / (steps @ steps)
    return periods, (runs - periods[:, None] * steps).std(axis=1)
