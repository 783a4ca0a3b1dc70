"""A stretch of ECG taken apart into beats, which can be reshaped and retimed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.windows import cut
from fed_ecg.recordings.recording import Beats, Floats, Integers

SPAN = np.arange(-45, 110)  # the samples of a beat, from before its P wave to after its T wave


@dataclass
class Strip:
    waves: Floats  # (beats, leads, SPAN), over the baseline
    intervals: Floats  # samples before each beat
    classes: Integers
    onsets: Integers  # where in SPAN each beat takes over from the one before
    baseline: Floats  # (beats, leads), at the onsets

    @classmethod
    def take_apart(cls, cleaned: Floats, beats: Beats) -> Self:
        positions = np.rint(beats.times * RATE).astype(int)
        intervals = np.diff(positions, prepend=positions[0] - 140).clip(max=10.0 * RATE)
        onsets = np.maximum(SPAN[0], -0.36 * intervals).astype(int)
        starts = positions + onsets
        baseline = cleaned.take(starts, axis=0, mode="clip")
        index = positions[:, None] + SPAN
        under = np.stack([np.interp(index, starts, lead) for lead in baseline.T], axis=1)
        own = (index >= starts[:, None]) & (index < np.r_[starts[1:], np.inf][:, None])
        fade = own * np.clip((SPAN[-1] - SPAN) / 15, 0, 1)
        waves = (cut(cleaned, positions, SPAN) - under) * fade[:, None]
        return cls(waves, intervals, beats.classes.copy(), onsets, baseline)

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
