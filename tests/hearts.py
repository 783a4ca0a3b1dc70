"""Synthetic recordings with a rhythm to name, at the rate FS."""

import numpy as np

from fed_ecg.recordings.synthetic import FS, NORMAL_WAVES, synthetic_patient


def _wavering(clock, every, rng):
    knots = np.arange(0, clock[-1] + 1, every)
    return np.interp(clock, knots, rng.normal(size=len(knots)))


def fibrillation(seconds, seed=0):
    """Waves at about 5.5 Hz, whose pace, height and axis keep changing."""
    rng, clock = np.random.default_rng(seed), np.arange(seconds * FS) / FS
    phase = 2 * np.pi * np.cumsum(5.5 * np.exp(0.15 * _wavering(clock, 0.2, rng))) / FS
    leads = [
        np.exp(0.3 * _wavering(clock, 0.5, rng)) * np.sin(phase + _wavering(clock, 0.4, rng) / 2)
        for _ in range(2)
    ]
    return np.column_stack(leads) / 2 + rng.normal(0, 0.01, (len(clock), 2))


def with_vf(start, stop, seconds):
    signal, _ = synthetic_patient(1, seconds)
    signal[start * FS : stop * FS] = fibrillation(stop - start)
    return signal


def with_af(start, stop, seconds):
    """Sinus rhythm, but for irregular beats with f waves in place of their P waves."""
    rng, clock = np.random.default_rng(0), np.arange(seconds * FS) / FS
    phase = 2 * np.pi * np.cumsum(6.5 + _wavering(clock, 0.3, rng)) / FS
    signal = np.outer(np.sin(phase) * (clock > start) * (clock < stop), [0.03, 0.05])
    time = 0.5
    while time < seconds - 0.5:
        in_af, near = start <= time < stop, np.abs(clock - time) < 0.5
        waves = NORMAL_WAVES[1:] if in_af else NORMAL_WAVES
        bumps = np.exp(-0.5 * ((clock[near, None] - time - waves[:, 0]) / waves[:, 1]) ** 2)
        signal[near] += bumps @ waves[:, 2:]
        time += 0.38 + rng.gamma(3, 0.1) if in_af else rng.normal(0.85, 0.015)
    return signal + rng.normal(0, 0.01, signal.shape)
