"""A stretch of ECG as separate beats, and synthetic waves that suit them.

Times are samples at 180 Hz from the R peak. A `Range` is drawn from evenly, and a spread is the
standard deviation of a normal draw.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import Beats, Floats, Integers

Range = tuple[float, float]

SPAN = np.arange(-45, 110)  # the samples of a beat, from before its P wave to after its T wave
FADE_SAMPLES = 15  # at the end of SPAN
FIRST_INTERVAL_SAMPLES = 140  # stands in for the unknown one before the first beat
LONGEST_INTERVAL_SAMPLES = 10.0 * RATE
ONSET_SHARE = 0.36  # of the interval before a beat, at most, belongs to that beat

QRS_ONSET, QRS_END, ONSET_SOFTNESS = -13, 18, 1.5
ATRIAL = 1 / (1 + np.exp((SPAN - QRS_ONSET) / ONSET_SOFTNESS))  # 1 before the QRS complex, then 0
T_CENTRE = (42, 58)


@dataclass
class BeatSequence:
    """Consecutive beats, which can be reshaped and retimed."""

    waves: Floats  # (beats, leads, SPAN), over the baseline
    intervals: Floats  # samples before each beat
    classes: Integers
    onsets: Integers  # where in SPAN each beat takes over from the one before
    baseline: Floats  # (beats, leads), at the onsets
    rhythms: np.ndarray  # the name of each beat's rhythm, as in a RhythmLabel; "" if it is unknown

    @classmethod
    def take_apart(cls, cleaned: Floats, beats: Beats) -> Self:
        positions = np.rint(beats.times * RATE).astype(int)
        intervals = np.diff(positions, prepend=positions[0] - FIRST_INTERVAL_SAMPLES)
        intervals = intervals.clip(max=LONGEST_INTERVAL_SAMPLES)
        onsets = np.maximum(SPAN[0], -ONSET_SHARE * intervals).astype(int)
        starts = positions + onsets
        baseline = cleaned.take(starts, axis=0, mode="clip")
        index = positions[:, None] + SPAN
        under = np.stack([np.interp(index, starts, lead) for lead in baseline.T], axis=1)
        own = (index >= starts[:, None]) & (index < np.r_[starts[1:], np.inf][:, None])
        fade = own * np.clip((SPAN[-1] - SPAN) / FADE_SAMPLES, 0, 1)
        waves = (cut(cleaned, positions, SPAN) - under) * fade[:, None]
        unknown = np.full(len(beats), "", object)
        return cls(waves, intervals, beats.classes.copy(), onsets, baseline, unknown)

    def put_together(self) -> tuple[Floats, Beats]:
        """Add the beats up at their times, as (leads, samples). An early P wave falls on a T wave."""
        positions = np.rint(np.cumsum(self.intervals)).astype(int) - SPAN[0]
        index = (positions[:, None] + SPAN).ravel()
        clock = np.arange(index.max() + 1)
        leads = [
            np.bincount(index, waves.ravel()) + np.interp(clock, positions + self.onsets, baseline)
            for waves, baseline in zip(self.waves.swapaxes(0, 1), self.baseline.T, strict=True)
        ]
        return np.array(leads, np.float32), Beats(positions / RATE, self.classes)


class Morphology:
    """Draws waves of shape (leads, SPAN) from a patient's normal beat. Heights are in its QRS's."""

    def __init__(self, normal: Floats, rng: np.random.Generator) -> None:
        self.normal, self.rng = normal, rng
        self.p_wave, self.qrst = ATRIAL * normal, (1 - ATRIAL) * normal
        self.height = np.ptp(normal[:, np.abs(SPAN) <= -QRS_ONSET], axis=1, keepdims=True)

    def ectopic_p_wave(
        self,
        centre: Range = (-36, -18),
        width: Range = (3, 6),
        height_spread: float = 0.05,
        sinus_p_added: Range = (-2, 0.2),  # -1 removes the sinus P wave, and -2 inverts it
    ) -> Floats:
        """Return what to add to a normal beat to move its pacemaker within the atria."""
        bump = self._bump(centre, width) * self._heights(height_spread)
        return ATRIAL * bump + self.rng.uniform(*sinus_p_added, self.height.shape) * self.p_wave

    def aberration(
        self,
        centre: Range = (4, 12),
        width: Range = (3, 6),
        height_spread: float = 0.35,
        t_share: float = 0.3,  # of the late wave's height, the other way
        t_width: float = 11,
        gain_change: float = -0.1,
        gain_spread: float = 0.2,
    ) -> Floats:
        """Return what to add to a normal beat to delay one bundle branch."""
        late = self._bump(centre, width) - t_share * _gaussian(self.rng.uniform(*T_CENTRE), t_width)
        late = late * self._heights(height_spread)
        return late + self.qrst * self.rng.normal(gain_change, gain_spread, self.height.shape)

    def strain(
        self, height_spread: float, centre: Range = (22, 40), width: Range = (9, 15)
    ) -> Floats:
        """Return what to add to a beat to shift its ST segment."""
        return (1 - ATRIAL) * self._bump(centre, width) * self._heights(height_spread)

    def f_waves(
        self,
        count: int,
        cycles_a_sample: Range = (0.025, 0.045),  # 4.5 to 8 Hz
        beat_factor: Range = (0.9, 1.1),  # on that frequency
        height_spread: float = 0.025,
        end: int = 60,
    ) -> Floats:
        """Return the ripple of fibrillating atria for several beats."""
        rng = self.rng
        cycles = rng.uniform(*cycles_a_sample) * rng.uniform(*beat_factor, (count, 1, 1)) * SPAN
        ripple = np.sin(2 * np.pi * (cycles + rng.random((count, 1, 1))))
        return ripple * (end > SPAN) * self._heights(height_spread)

    def flutter_waves(
        self, cycle: float, rise: Range = (0.2, 0.5), height: Range = (0.04, 0.25)
    ) -> Floats:
        """Return a sawtooth of `cycle` samples."""
        phases = (SPAN / cycle + self.rng.random() + self.rng.normal(0, 0.1, self.height.shape)) % 1
        teeth = np.interp(phases, [0, self.rng.uniform(*rise), 1], [-0.5, 0.5, -0.5])
        signs = self.rng.choice([-1, 1], self.height.shape)
        return teeth * signs * self.rng.uniform(*height, self.height.shape) * self.height

    def wide_beat(
        self,
        axis_spread: float = 0.5,  # of each lead's weight in each
        own_weight: float = 0.7,  # of a lead in itself, either way up
        widening: Range = (1.1, 2.4),
        slur_centre: Range = (-6, 6),
        slur_width: Range = (4, 7),
        slur_spread: float = 0.5,
        t_width: Range = (9, 14),
        t_samples: float = 28,  # a T wave's area over its height
        t_area: Range = (0.5, 1.1),  # over that of the QRS complex
    ) -> Floats:
        """Return a wide QRS complex on another axis, with its T wave the other way."""
        rng, leads = self.rng, len(self.height)
        axis = rng.normal(0, axis_spread, (leads, leads))
        axis += np.eye(leads) * rng.choice([-own_weight, own_weight])
        qrs = axis @ _retimed(self.qrst * (SPAN < QRS_END), SPAN / rng.uniform(*widening))
        qrs += self._bump(slur_centre, slur_width) * self._heights(slur_spread)
        t_height = qrs.sum(axis=1, keepdims=True) / t_samples * rng.uniform(*t_area)
        return qrs - self._bump(T_CENTRE, t_width) * t_height

    def variations(
        self,
        wave: Floats,
        count: int,
        widening: Range = (0.93, 1.07),
        widths: int = 5,
        gain: Range = (0.85, 1.15),
    ) -> Floats:
        """Return copies of a wave that differ a little in width and height."""
        copies = [_retimed(wave, SPAN / factor) for factor in np.linspace(*widening, widths)]
        return self.rng.choice(copies, count) * self.rng.uniform(*gain, (count, len(wave), 1))

    def late_p_waves(self, delays: Floats) -> Floats:
        """Return the sinus P wave as it falls into beats that came early by `delays`."""
        return _retimed(self.p_wave, SPAN - delays[:, None]).swapaxes(0, 1)

    def _bump(self, centre: Range, width: Range) -> Floats:
        return _gaussian(self.rng.uniform(*centre), self.rng.uniform(*width))

    def _heights(self, spread: float) -> Floats:
        return self.rng.normal(0, spread, self.height.shape) * self.height


def _gaussian(centre: float, width: float) -> Floats:
    return np.exp(-0.5 * ((SPAN - centre) / width) ** 2)


def _retimed(wave: Floats, times: Floats) -> Floats:
    return np.array([np.interp(times, SPAN, lead, left=0) for lead in wave])
