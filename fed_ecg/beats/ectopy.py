"""Turning a patient's normal beats into synthetic S, V and F beats and atrial fibrillation.

Times are samples at 180 Hz.
"""

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.series import sorted_around
from fed_ecg.beats.strip import SPAN, Strip
from fed_ecg.recordings.recording import F, Floats, Integers, N, S, V

ATRIAL = 1 / (1 + np.exp((SPAN + 13) / 1.5))  # 1 before the QRS complex, 0 from it on
SHORTEST = 56  # no synthetic interval is shorter: 190 beats a minute


def add_arrhythmias(strip: Strip, rng: np.random.Generator) -> None:
    """Edit the strip in place. Its real ectopic beats and their neighbours stay as they are."""
    if (strip.classes == N).sum() < 20:
        return
    editor = _Editor(strip, rng)
    if rng.random() < 0.25:
        editor.fibrillation()
    for _ in range(rng.poisson(1)):
        editor.atrial_run()
    editor.atrial_beats()
    for _ in range(2):
        editor.ventricular_focus()


class _Editor:
    def __init__(self, strip: Strip, rng: np.random.Generator) -> None:
        self.waves, self.intervals, self.classes = strip.waves, strip.intervals, strip.classes
        self.rng = rng
        normal = self.classes == N
        self.template = np.median(self.waves[normal][:100], axis=0)
        self.height = np.ptp(self.template[:, np.abs(SPAN) < 14], axis=1, keepdims=True)
        self.free = normal & np.roll(normal, 1) & np.roll(normal, -1)
        self.free[:2] = self.free[-2:] = False
        changes = np.abs(np.diff(np.log(self.intervals + 1), prepend=0))
        self.steady = sorted_around(changes, 7)[:, 7] < 0.08

    def fibrillation(self) -> None:
        """Irregular intervals and f waves in place of P waves. These beats are N."""
        rng, count = self.rng, len(self.classes)
        length = int(rng.integers(20, count // 2 + 21))
        beats = np.arange(count)[rng.integers(max(1, count - length)) :][:length]
        self._claim(beats)
        pace = np.median(self.intervals[beats]) * rng.uniform(0.55, 1.05)
        self.intervals[beats] = np.minimum(self.intervals[beats], pace)
        conducted = beats[np.isin(self.classes[beats], (N, S))]
        irregular = pace * rng.lognormal(0, rng.uniform(0.12, 0.28), len(conducted))
        self.intervals[conducted] = np.maximum(SHORTEST, irregular)
        self.classes[conducted] = N
        self.waves[conducted] -= ATRIAL * self.template
        each = (len(beats), 1, 1)
        hertz = rng.uniform(4.5, 8) * rng.uniform(0.9, 1.1, each)
        f_waves = np.sin(2 * np.pi * (rng.random(each) + SPAN * hertz / RATE)) * (SPAN < 60)
        self.waves[beats] += f_waves * self._heights(0.025)

    def atrial_run(self) -> None:
        """A supraventricular tachycardia, which starts and stops at once."""
        rng = self.rng
        first = rng.integers(2, len(self.classes) - 2)
        beats = np.arange(len(self.classes))[first:][: int(2 + rng.exponential(6))]
        pace = max(SHORTEST, self.intervals[first - 1] * rng.uniform(0.45, 0.78))
        if not (self.free & self.steady)[beats].all() or pace > 0.85 * self.intervals[first - 1]:
            return
        self._claim(beats)
        self.intervals[beats] = pace * rng.lognormal(0, rng.uniform(0.01, 0.08), len(beats))
        self.intervals[beats[-1] + 1] *= rng.uniform(1, 1.4)
        self.waves[beats] += self._other_p_wave()
        self.classes[beats] = S

    def atrial_beats(self) -> None:
        """Early beats with another P wave, from three foci, and a pause that falls short."""
        rng = self.rng
        beats = self._pick(rng.choice([0.02, 0.05, 0.1, 0.3]), self.steady)
        self._advance(
            beats, np.clip(rng.normal(rng.uniform(0.58, 0.84), 0.05, len(beats)), 0.45, 0.9)
        )
        self.intervals[beats + 1] *= rng.normal(rng.uniform(1, 1.25), 0.04, len(beats)).clip(0.97)
        self.waves[beats] += rng.choice([self._other_p_wave() for _ in range(3)], len(beats))
        self.waves[beats] *= 1 + (1 - ATRIAL) * rng.normal(
            0, 0.08, (len(beats), *self.height.shape)
        )
        self.classes[beats] = S

    def ventricular_focus(self) -> None:
        """Early wide beats with a full pause, and their fusions with normal beats."""
        rng = self.rng
        shape = self._wide_beat()
        beats = self._pick(rng.choice([0.01, 0.03, 0.1]))
        gained = self._advance(
            beats, rng.normal(rng.uniform(0.5, 0.9), 0.04, len(beats)).clip(0.4, 1)
        )
        self.intervals[beats + 1] += gained * (rng.random() < 0.85)
        self.waves[beats] = self._vary(shape, len(beats)) + 0.7 * (
            self.waves[beats] - self.template
        )
        self.classes[beats] = V

        beats = self._pick(0.01, self.steady)
        self.intervals[beats + 1] += self._advance(beats, rng.uniform(0.92, 1, len(beats)))
        share = rng.uniform(0.3, 0.6, (len(beats), 1, 1)) * (1 - ATRIAL)
        self.waves[beats] += share * (self._vary(shape, len(beats)) - self.waves[beats])
        self.classes[beats] = F

    def _pick(self, share: float, eligible: np.ndarray | bool = True) -> Integers:
        picked = self.free & eligible & (self.rng.random(len(self.free)) < share)
        beats = np.flatnonzero(picked & ~np.roll(picked, 1))
        self._claim(beats)
        return beats

    def _claim(self, beats: Integers) -> None:
        self.free[np.clip(beats[:, None] + [-1, 0, 1], 0, len(self.free) - 1)] = False

    def _advance(self, beats: Integers, factors: Floats) -> Floats:
        """Shorten the intervals before some beats, and return by how much."""
        old = self.intervals[beats]
        self.intervals[beats] = np.maximum(old * factors, np.minimum(SHORTEST, 0.8 * old))
        return old - self.intervals[beats]

    def _other_p_wave(self) -> Floats:
        """Return what to add to a beat to give it an ectopic P wave."""
        bump = _bump(self.rng.uniform(-36, -18), self.rng.uniform(3, 6)) * self._heights(0.05)
        return ATRIAL * (bump + self.rng.uniform(-2, 0.2, self.height.shape) * self.template)

    def _wide_beat(self) -> Floats:
        """Return a wide QRS complex on another axis, with its T wave the other way."""
        rng, leads = self.rng, len(self.height)
        axis = rng.normal(0, 0.5, (leads, leads)) + np.eye(leads) * rng.choice([-0.7, 0.7])
        qrs = axis @ _widen(self.template * (1 - ATRIAL) * (SPAN < 18), rng.uniform(1.4, 2.4))
        qrs += _bump(rng.uniform(-6, 6), rng.uniform(4, 7)) * self._heights(0.5)
        t_height = qrs.sum(axis=1, keepdims=True) / 28 * rng.uniform(0.5, 1.1)
        return qrs - _bump(rng.uniform(42, 58), rng.uniform(9, 14)) * t_height

    def _vary(self, shape: Floats, count: int) -> Floats:
        widths = [_widen(shape, factor) for factor in np.linspace(0.93, 1.07, 5)]
        return self.rng.choice(widths, count) * self.rng.uniform(0.85, 1.15, (count, len(shape), 1))

    def _heights(self, spread: float) -> Floats:
        return self.rng.normal(0, spread, self.height.shape) * self.height


def _bump(centre: float, width: float) -> Floats:
    return np.exp(-0.5 * ((SPAN - centre) / width) ** 2)


def _widen(wave: Floats, factor: float) -> Floats:
    return np.array([np.interp(SPAN / factor, SPAN, lead) for lead in wave])
