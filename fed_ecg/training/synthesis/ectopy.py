"""Turning a patient's normal beats into synthetic S, V and F beats, and rhythms that are N."""

import numpy as np

from fed_ecg.beats.series import sorted_around
from fed_ecg.recordings.recording import F, Floats, Integers, N, S, V
from fed_ecg.training.synthesis.morphology import ATRIAL, Morphology
from fed_ecg.training.synthesis.strip import Strip

SHORTEST = 56  # samples; no synthetic rhythm is faster than 190 beats a minute


def add_arrhythmias(strip: Strip, rng: np.random.Generator) -> None:
    """Edit the strip in place, leaving its real ectopic beats their shapes."""
    if (strip.classes == N).sum() < 20:
        return
    editor = _Editor(strip, rng)
    for chance, edit in (
        (0.25, editor.sinus_tachycardia),
        (0.25, lambda: editor.atrial_run(rng.uniform(20, 300))),
        (0.3, editor.ventricular_runs),
        (0.25, editor.fibrillation),
        *[(0.5, lambda: editor.atrial_run(6))] * 2,
        (0.15, editor.atrial_bursts),
        (1, editor.atrial_beats),
        *[(1, editor.ventricular_focus)] * 2,
    ):
        if rng.random() < chance:
            edit()


class _Editor:
    def __init__(self, strip: Strip, rng: np.random.Generator) -> None:
        self.waves, self.intervals, self.classes = strip.waves, strip.intervals, strip.classes
        self.rng, self.count = rng, len(strip.classes)
        normal = self.classes == N
        self.shapes = Morphology(np.median(self.waves[normal][:100], axis=0), rng)
        self.free = normal & np.roll(normal, 1) & np.roll(normal, -1)  # may still be changed
        self.free[:2] = self.free[-2:] = False
        changes = np.abs(np.diff(np.log(self.intervals + 1), prepend=0))
        self.steady = sorted_around(changes, 7)[:, 7] < 0.08

    def sinus_tachycardia(self) -> None:
        """The pace of effort or fever: it comes and goes by degrees, and the beats stay N."""
        rng = self.rng
        rise, fall = np.sort(rng.uniform(-0.7, 1.7, 2)) * self.count
        ramps = np.cumsum([rise, rng.uniform(15, 200), fall - rise, rng.uniform(30, 200)])
        effort = np.interp(np.arange(self.count), ramps - ramps[1] + rise, [0, 1, 1, 0])
        effort = np.maximum(effort, rng.random() < 0.4)  # or it lasts throughout
        usual = sorted_around(self.intervals, 8)[:, 8].clip(1)
        pace = usual * np.minimum(1, rng.uniform(62, 110) / usual) ** effort
        evened = np.where(self.free & self.steady, 1 - 0.7 * effort, 1)  # a fast heart is steadier
        faster = pace * (self.intervals / usual) ** evened
        self.intervals[:] = np.maximum(faster, np.minimum(self.intervals, 0.8 * SHORTEST))

    def fibrillation(self) -> None:
        """Irregular intervals, and f waves in place of P waves. These beats are N."""
        rng = self.rng
        length = int(rng.integers(20, self.count // 2 + 21))
        beats = np.arange(self.count)[rng.integers(max(1, self.count - length)) :][:length]
        self._claim(beats)
        pace = np.median(self.intervals[beats]) * rng.uniform(0.55, 1.05)
        self.intervals[beats] = np.minimum(self.intervals[beats], pace)
        conducted = beats[np.isin(self.classes[beats], (N, S))]
        irregular = pace * rng.lognormal(0, rng.uniform(0.12, 0.28), len(conducted))
        self.intervals[conducted] = np.maximum(SHORTEST, irregular)
        self.classes[conducted] = N
        self.waves[conducted] -= self.shapes.p_wave
        self.waves[beats] += self.shapes.f_waves(len(beats))

    def atrial_beats(self) -> None:
        """Single early beats from three foci, at times aberrant, with a pause that falls short."""
        rng = self.rng
        beats = self._pick(rng.choice([0.02, 0.05, 0.1, 0.3]), self.steady)
        count = len(beats)
        self._advance(beats, rng.normal(rng.uniform(0.58, 0.84), 0.05, count).clip(0.45, 0.9))
        self.intervals[beats + 1] *= rng.normal(rng.uniform(1, 1.25), 0.04, count).clip(0.97)
        self.waves[beats] += rng.choice([self.shapes.ectopic_p_wave() for _ in range(3)], count)
        self.waves[beats] *= 1 + (1 - ATRIAL) * rng.normal(0, 0.08, (count, self.waves.shape[1], 1))
        if rng.random() < 0.3:
            self.waves[beats] += self.shapes.aberration() * rng.uniform(
                -0.5, 1, (count, 1, 1)
            ).clip(0)
        self.classes[beats] = S

    def atrial_run(self, mean_length: float) -> None:
        """A supraventricular tachycardia, which starts and stops at once."""
        rng = self.rng
        first = int(rng.integers(2, self.count - 2))
        beats = self._run(first, mean_length)
        pace = max(SHORTEST, self.intervals[first - 1] * rng.uniform(0.45, 0.78))
        if len(beats) < 2 or not self.steady[first] or pace > 0.85 * self.intervals[first - 1]:
            return
        self._claim(beats)
        self.intervals[beats] = pace * rng.lognormal(0, rng.uniform(0.01, 0.08), len(beats))
        self.intervals[beats[-1] + 1] *= rng.uniform(1, 1.4)
        self.waves[beats] += self.shapes.ectopic_p_wave()
        self.classes[beats] = S

    def atrial_bursts(self) -> None:
        """Couplets and short runs from one focus, again and again, with few sinus beats between."""
        rng, p_wave, first = self.rng, self.shapes.ectopic_p_wave(), 2
        early, pause, length = rng.uniform([0.45, 1, 0.5], [0.8, 1.5, 3])
        gap = rng.choice([0.3, 2, 6])
        while first < self.count:
            beats = self._run(first, length)
            if len(beats) and self.steady[first]:
                self._advance(beats, early * rng.lognormal(0, 0.05, len(beats)))
                self.intervals[beats[-1] + 1] *= pause * rng.lognormal(0, 0.08)
                self.waves[beats] += p_wave
                self.classes[beats] = S
            first += len(beats) + 1 + int(rng.exponential(gap))
        self._claim(np.flatnonzero(self.classes == S))

    def ventricular_focus(self) -> None:
        """Early wide beats that leave the sinus node alone, and their fusions with normal beats."""
        rng, shape = self.rng, self.shapes.wide_beat()
        beats = self._pick(rng.choice([0.01, 0.03, 0.1]))
        early = rng.normal(rng.uniform(0.5, 0.9), 0.04, len(beats)).clip(0.4, 1)
        gained = self._advance(beats, early)
        if rng.random() < 0.15:  # interpolated: the next sinus beat is conducted
            self._advance(beats + 1, rng.normal(1.1, 0.05, len(beats)) - early)
        elif rng.random() < 0.85:  # a full pause
            self.intervals[beats + 1] += gained
        self._make_ventricular(beats, shape)
        self.waves[beats] += self.shapes.late_p_waves(gained)

        beats = self._pick(0.01, self.steady)
        self.intervals[beats + 1] += self._advance(beats, rng.uniform(0.92, 1, len(beats)))
        share = rng.uniform(0.3, 0.6, (len(beats), 1, 1)) * (1 - ATRIAL)
        self.waves[beats] += share * (self.shapes.variations(shape, len(beats)) - self.waves[beats])
        self.classes[beats] = F

    def ventricular_runs(self) -> None:
        """Couplets, tachycardia or idioventricular rhythm."""
        rng = self.rng
        shape, early = self.shapes.wide_beat(), rng.uniform(0.45, 1.15)
        for first in rng.integers(2, self.count - 2, 3):
            if len(beats := self._run(first, rng.choice([1, 12]))):
                self._claim(beats)
                self._advance(beats, early * rng.lognormal(0, 0.04, len(beats)))
                self.intervals[beats[-1] + 1] *= rng.uniform(1, 1.5)
                self._make_ventricular(beats, shape)

    def _make_ventricular(self, beats: Integers, shape: Floats) -> None:
        noise = 0.7 * (self.waves[beats] - self.shapes.normal)
        self.waves[beats] = self.shapes.variations(shape, len(beats)) + noise
        self.classes[beats] = V

    def _run(self, first: int, mean_length: float) -> Integers:
        """Return consecutive free beats."""
        wanted = self.free[first:][: int(2 + self.rng.exponential(mean_length))]
        return first + np.flatnonzero(np.logical_and.accumulate(wanted))

    def _pick(self, share: float, eligible: np.ndarray | bool = True) -> Integers:
        """Claim scattered free beats."""
        picked = self.free & eligible & (self.rng.random(self.count) < share)
        beats = np.flatnonzero(picked & ~np.roll(picked, 1))
        self._claim(beats)
        return beats

    def _claim(self, beats: Integers) -> None:
        self.free[np.clip(beats[:, None] + [-1, 0, 1], 0, self.count - 1)] = False

    def _advance(self, beats: Integers, factors: Floats) -> Floats:
        """Shorten the intervals before some beats, and return by how much."""
        old = self.intervals[beats]
        self.intervals[beats] = np.maximum(old * factors, np.minimum(SHORTEST, 0.8 * old))
        return old - self.intervals[beats]
