"""Synthetic training signal from real beats: the same heart, with other ectopy, leads and noise."""

from functools import cache

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.recordings.recording import Beats, Floats, S
from fed_ecg.training.synthesis.ectopy import add_arrhythmias
from fed_ecg.training.synthesis.strip import Strip

REMIX_BEATS = 400
UNKNOWN = -1  # the class of a beat that training leaves out
MOST_S_SHARE = 0.8  # beyond it, for lack of slower beats, a remix passes for sinus tachycardia


def remix(cleaned: Floats, beats: Beats, rng: np.random.Generator) -> tuple[Floats, Beats]:
    """Return a synthetic variation of up to REMIX_BEATS consecutive beats, with its labels."""
    first = rng.integers(max(1, len(beats) - REMIX_BEATS))
    chosen = slice(first, first + REMIX_BEATS)
    strip = Strip.take_apart(cleaned, Beats(beats.times[chosen], beats.classes[chosen]))
    add_arrhythmias(strip, rng)
    leads, beats = strip.put_together()
    leads, beats = _other_pace(_other_leads(leads, rng), beats, rng)
    for lead in leads:
        lead += lead.std() * _noise(len(lead), rng)
    if np.mean(beats.classes == S) > MOST_S_SHARE:
        beats.classes[beats.classes == S] = UNKNOWN
    return np.ascontiguousarray(leads.T), beats


def _other_leads(leads: Floats, rng: np.random.Generator) -> Floats:
    leads = leads / (leads.std(axis=1, keepdims=True) + 1e-12)
    mixing = np.eye(len(leads)) + rng.normal(0, 0.5, (len(leads), len(leads)))
    mixing = mixing[::-1] if rng.random() < 0.35 else mixing
    return (mixing[:1] if rng.random() < 0.15 else mixing).astype(np.float32) @ leads


def _other_pace(leads: Floats, beats: Beats, rng: np.random.Generator) -> tuple[Floats, Beats]:
    stretch = np.exp(rng.uniform(-0.18, 0.18))
    old, new = np.arange(leads.shape[1]), np.arange(leads.shape[1] * stretch) / stretch
    leads = np.array([np.interp(new, old, lead) for lead in leads], np.float32)
    return leads, Beats(beats.times * stretch, beats.classes)


def _noise(length: int, rng: np.random.Generator) -> Floats:
    pieces = [
        np.resize(row[rng.integers(len(row) // 2) :][:length], length) for row in _noise_bank()
    ]
    return np.exp(rng.uniform(-5, -1.8, len(pieces))).astype(np.float32) @ np.array(pieces)


@cache
def _noise_bank() -> Floats:
    """An hour of slow noise like electrode motion, and of fast noise like muscle, in bursts."""
    from scipy.signal import lfilter

    rng, seconds = np.random.default_rng(0), np.arange(3600)
    clock = np.arange(len(seconds) * RATE) / RATE
    rows = []
    for slowness in (0.97, 0.7):
        noise = lfilter([1, -1], np.poly([slowness, 0.6, 0.98]), rng.standard_normal(len(clock)))
        rows.append(
            noise / noise.std() * np.interp(clock, seconds, rng.lognormal(0, 1.1, len(seconds)))
        )
    return np.array(rows, np.float32)
