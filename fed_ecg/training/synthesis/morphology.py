"""Synthetic waves that suit one patient's normal beat. Times are samples at 180 Hz."""

import numpy as np

from fed_ecg.recordings.recording import Floats
from fed_ecg.training.synthesis.strip import SPAN

ATRIAL = 1 / (1 + np.exp((SPAN + 13) / 1.5))  # 1 before the QRS complex, 0 from it on


class Morphology:
    """Each method draws a new wave of shape (leads, SPAN), or several."""

    def __init__(self, normal: Floats, rng: np.random.Generator) -> None:
        self.normal, self.rng = normal, rng
        self.p_wave, self.qrst = ATRIAL * normal, (1 - ATRIAL) * normal
        self.height = np.ptp(normal[:, np.abs(SPAN) < 14], axis=1, keepdims=True)

    def ectopic_p_wave(self) -> Floats:
        """Return what to add to a normal beat to move its pacemaker within the atria."""
        bump = _bump(self.rng.uniform(-36, -18), self.rng.uniform(3, 6)) * self._heights(0.05)
        return ATRIAL * bump + self.rng.uniform(-2, 0.2, self.height.shape) * self.p_wave

    def aberration(self) -> Floats:
        """Return what to add to a normal beat to delay one bundle branch."""
        rng = self.rng
        delayed = _bump(rng.uniform(4, 12), rng.uniform(3, 6)) - 0.3 * _bump(
            rng.uniform(42, 58), 11
        )
        return delayed * self._heights(0.35) + self.qrst * rng.normal(-0.1, 0.2, self.height.shape)

    def f_waves(self, count: int) -> Floats:
        """Return the ripple of fibrillating atria for several beats."""
        cycles = self.rng.uniform(0.025, 0.045) * self.rng.uniform(0.9, 1.1, (count, 1, 1)) * SPAN
        ripple = np.sin(2 * np.pi * (cycles + self.rng.random((count, 1, 1))))
        return ripple * (SPAN < 60) * self._heights(0.025)

    def wide_beat(self) -> Floats:
        """Return a wide QRS complex on another axis, with its T wave the other way."""
        rng, leads = self.rng, len(self.height)
        axis = rng.normal(0, 0.5, (leads, leads)) + np.eye(leads) * rng.choice([-0.7, 0.7])
        qrs = axis @ _retimed(self.qrst * (SPAN < 18), SPAN / rng.uniform(1.1, 2.4))
        qrs += _bump(rng.uniform(-6, 6), rng.uniform(4, 7)) * self._heights(0.5)
        t_height = qrs.sum(axis=1, keepdims=True) / 28 * rng.uniform(0.5, 1.1)
        return qrs - _bump(rng.uniform(42, 58), rng.uniform(9, 14)) * t_height

    def variations(self, wave: Floats, count: int) -> Floats:
        """Return copies of a wave that differ a little in width and height."""
        widths = [_retimed(wave, SPAN / factor) for factor in np.linspace(0.93, 1.07, 5)]
        return self.rng.choice(widths, count) * self.rng.uniform(0.85, 1.15, (count, len(wave), 1))

    def late_p_waves(self, delays: Floats) -> Floats:
        """Return the sinus P wave as it falls into beats that came early by `delays`."""
        return _retimed(self.p_wave, SPAN - delays[:, None]).swapaxes(0, 1)

    def _heights(self, spread: float) -> Floats:
        return self.rng.normal(0, spread, self.height.shape) * self.height


def _bump(centre: float, width: float) -> Floats:
    return np.exp(-0.5 * ((SPAN - centre) / width) ** 2)


def _retimed(wave: Floats, times: Floats) -> Floats:
    return np.array([np.interp(times, SPAN, lead, left=0) for lead in wave])
