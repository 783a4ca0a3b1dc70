"""Synthetic training signal from real beats: the same heart, with other ectopy, leads and noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.recordings.recording import UNLABELLED, Beats, Floats, S
from fed_ecg.training.synthesis.arrhythmias import (
    Arrhythmia,
    AtrialBeats,
    AtrialBursts,
    AtrialFibrillation,
    AtrialRun,
    SinusTachycardia,
    VentricularFocus,
    VentricularRuns,
    add_arrhythmias,
)
from fed_ecg.training.synthesis.waves import BeatSequence, Range

REMIX_BEATS = 400
MOST_S_SHARE = 0.8  # beyond it, for lack of slower beats, a remix passes for sinus tachycardia
NOISE_SECONDS = 3600

# Takes and returns a signal of shape (leads, samples), with its beats.
SignalTransform = Callable[[Floats, Beats, np.random.Generator], tuple[Floats, Beats]]


@dataclass(frozen=True)
class MixLeads:
    """Other electrode positions: each lead becomes a blend of all."""

    weight_spread: float = 0.5
    swap_probability: float = 0.35
    one_lead_probability: float = 0.15

    def __call__(
        self, leads: Floats, beats: Beats, rng: np.random.Generator
    ) -> tuple[Floats, Beats]:
        leads = leads / (leads.std(axis=1, keepdims=True) + 1e-12)
        weights = np.eye(len(leads)) + rng.normal(0, self.weight_spread, (len(leads), len(leads)))
        if rng.random() < self.swap_probability:
            weights = weights[::-1]
        if rng.random() < self.one_lead_probability:
            weights = weights[:1]
        return weights.astype(np.float32) @ leads, beats


@dataclass(frozen=True)
class StretchTime:
    """A slower or faster heart, with wider or narrower waves."""

    log_factor: Range = (-0.18, 0.18)  # 0.84 to 1.2 times as long

    def __call__(
        self, leads: Floats, beats: Beats, rng: np.random.Generator
    ) -> tuple[Floats, Beats]:
        factor = np.exp(rng.uniform(*self.log_factor))
        old, new = np.arange(leads.shape[1]), np.arange(leads.shape[1] * factor) / factor
        leads = np.array([np.interp(new, old, lead) for lead in leads], np.float32)
        return leads, Beats(beats.times * factor, beats.classes)


@dataclass(frozen=True)
class AddNoise:
    """Bursts of slow noise like electrode motion, and of fast noise like muscle."""

    log_level: Range = (-5, -1.8)  # each kind has 0.7 to 17 % of the lead's standard deviation
    kind_poles: tuple[float, ...] = (0.97, 0.7)  # of the filter that colours it; near 1 is slow
    band_poles: tuple[float, ...] = (0.6, 0.98)  # which keep every kind in the ECG's band
    burst_spread: float = 1.1  # of the level's logarithm, from second to second

    def __call__(
        self, leads: Floats, beats: Beats, rng: np.random.Generator
    ) -> tuple[Floats, Beats]:
        return np.array([lead + lead.std() * self._draw(len(lead), rng) for lead in leads]), beats

    def _draw(self, length: int, rng: np.random.Generator) -> Floats:
        bank = _noise_bank(self)
        kinds = [np.resize(row[rng.integers(len(row) // 2) :][:length], length) for row in bank]
        return np.exp(rng.uniform(*self.log_level, len(kinds))).astype(np.float32) @ np.array(kinds)


# In order: long rhythms come first, while there are free beats in a row.
ARRHYTHMIAS = (
    SinusTachycardia(probability=0.25),
    AtrialRun(probability=0.25, mean_extra_beats=(20, 300)),
    VentricularRuns(probability=0.3),
    AtrialFibrillation(probability=0.25),
    AtrialRun(probability=0.5),
    AtrialRun(probability=0.5),
    AtrialBursts(probability=0.15),
    AtrialBeats(probability=1),
    VentricularFocus(probability=1),
    VentricularFocus(probability=1),
)
SIGNAL_TRANSFORMS = (MixLeads(), StretchTime(), AddNoise())


def remix(
    cleaned: Floats,
    beats: Beats,
    rng: np.random.Generator,
    arrhythmias: Sequence[Arrhythmia] = ARRHYTHMIAS,
    transforms: Sequence[SignalTransform] = SIGNAL_TRANSFORMS,
) -> tuple[Floats, Beats]:
    """Return a synthetic variation of up to REMIX_BEATS consecutive beats, with its labels."""
    first = rng.integers(max(1, len(beats) - REMIX_BEATS))
    chosen = slice(first, first + REMIX_BEATS)
    sequence = BeatSequence.take_apart(cleaned, Beats(beats.times[chosen], beats.classes[chosen]))
    add_arrhythmias(sequence, arrhythmias, rng)
    leads, beats = sequence.put_together()
    for transform in transforms:
        leads, beats = transform(leads, beats, rng)
    if np.mean(beats.classes == S) > MOST_S_SHARE:
        beats.classes[beats.classes == S] = UNLABELLED
    return np.ascontiguousarray(leads.T), beats


@cache
def _noise_bank(settings: AddNoise) -> Floats:
    """Return a long row of each kind of noise, since cutting is quicker than drawing afresh."""
    from scipy.signal import lfilter

    rng, seconds = np.random.default_rng(0), np.arange(NOISE_SECONDS)
    clock = np.arange(NOISE_SECONDS * RATE) / RATE
    rows = []
    for pole in settings.kind_poles:
        white = rng.standard_normal(len(clock))
        noise = lfilter([1, -1], np.poly([pole, *settings.band_poles]), white)
        bursts = np.interp(clock, seconds, rng.lognormal(0, settings.burst_spread, NOISE_SECONDS))
        rows.append(noise / noise.std() * bursts)
    return np.array(rows, np.float32)
