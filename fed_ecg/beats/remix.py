"""Synthetic training signal from real beats: the same heart, with other ectopy, leads and noise."""

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.ectopy import add_arrhythmias
from fed_ecg.beats.strip import Strip
from fed_ecg.recordings.recording import Beats, Floats

REMIX_BEATS = 400


def remix(
    cleaned: Floats, beats: Beats, rng: np.random.Generator, disguise: bool
) -> tuple[Floats, Beats]:
    """Return a synthetic variation of up to REMIX_BEATS consecutive beats, with its labels.

    A disguised one also has other leads and another pace, as if it were another patient's.
    """
    first = rng.integers(max(1, len(beats) - REMIX_BEATS))
    chosen = slice(first, first + REMIX_BEATS)
    strip = Strip.take_apart(cleaned, Beats(beats.times[chosen], beats.classes[chosen]))
    add_arrhythmias(strip, rng)
    signal, beats = strip.put_together()
    if disguise:
        signal, beats = _other_pace(_other_leads(signal, rng), beats, rng)
    return signal + _noise(signal, rng), beats


def _other_leads(signal: Floats, rng: np.random.Generator) -> Floats:
    leads = signal.shape[1]
    mixing = (np.eye(leads) + rng.normal(0, 0.5, (leads, leads))) / (
        signal.std(axis=0)[:, None] + 1e-9
    )
    mixed = signal @ mixing.astype(np.float32)
    mixed = mixed[:, ::-1] if rng.random() < 0.35 else mixed
    return mixed[:, :1] if rng.random() < 0.15 else mixed


def _other_pace(signal: Floats, beats: Beats, rng: np.random.Generator) -> tuple[Floats, Beats]:
    stretch = np.exp(rng.uniform(-0.18, 0.18))
    old, new = np.arange(len(signal)), np.arange(len(signal) * stretch) / stretch
    leads = [np.interp(new, old, lead) for lead in signal.T]
    return np.stack(leads, axis=1, dtype=np.float32), Beats(beats.times * stretch, beats.classes)


def _noise(signal: Floats, rng: np.random.Generator) -> Floats:
    """Slow noise like electrode motion and fast noise like muscle, in bursts, for each lead."""
    from scipy.signal import lfilter

    noise = np.zeros_like(signal)
    clock = np.arange(len(signal)) / RATE
    seconds = np.arange(clock[-1] + 1)
    for lead, size in enumerate(signal.std(axis=0)):
        for slowness in (0.97, 0.7):
            white = rng.standard_normal(len(signal), np.float32)
            coloured = lfilter([1, -1], np.poly([slowness, 0.6, 0.98]), white)
            bursts = np.interp(clock, seconds, rng.lognormal(0, 1.1, len(seconds)))
            noise[:, lead] += (
                coloured * bursts * (size * np.exp(rng.uniform(-5, -1.8)) / coloured.std())
            )
    return noise
