"""The sampling rate and the gaps that a column of times implies.

Times may be rounded, jittery or shared by the rows of a packet, so no single step says much. We
look at the lag of each time behind an even clock: jitter makes it waver, a gap raises it for good.
"""

import numpy as np
from bottleneck import move_max, move_min

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.recording import Floats, Integers

WINDOW = 255  # stamps on each side of a step that must agree that it is a gap
LANDMARKS = 2000  # stamps kept from each block, besides those around gaps
REMEDY = "correct the time column, or remove it and give --fs"


def stamps_of(times: Floats) -> Integers:
    """Return the rows that bring a new time."""
    known = np.flatnonzero(np.isfinite(times))
    rows = known[np.diff(times[known], prepend=np.nan) != 0]
    repeats = len(known) > 2 * len(rows)  # then the first rows began before their clock ticked
    return rows[1:] if repeats else rows


def rough_period(times: Floats) -> float:
    """Estimate the time from row to row despite gaps. It is NaN if the times barely change."""
    rows = stamps_of(times)
    if len(rows) < 4:
        return np.nan
    times, span = times[rows], min(max(1, len(rows) // 8), 4 * WINDOW)
    period = np.median((times[span:] - times[:-span]) / (rows[span:] - rows[:-span]))
    steps = np.diff(times) / np.diff(rows)
    usual = np.median(steps)
    # Where times are even, single lost rows show; not so where a step is one unit of rounding.
    exponent = np.log10(np.maximum(np.diff(times).min(), 1e-99))
    if steps.min() > 0.6 * usual > 0.3 * period > 0 and abs(exponent - round(exponent)) > 0.01:
        period = steps[steps < 1.75 * usual].mean()
    return float(period)


class Timeline:
    """Takes a column of times block by block, and keeps only enough of it to fit a clock."""

    def __init__(self, period: float, wrap: float | None = None) -> None:
        self._period = period
        self._wrap = wrap  # where a clock without a date starts again
        self._rows = 0
        self._recent = np.empty((2, 0))  # rows and times
        self._landmarks: list[Floats] = []
        self._firsts = [np.zeros(1)]  # the row at which each unbroken run starts
        self._slack = 0.0

    def add(self, times: Floats) -> None:
        fresh, seen = stamps_of(times), self._recent.shape[1]
        stamps = np.hstack([self._recent, [fresh + self._rows, times[fresh]]])
        self._rows += len(times)
        if stamps.shape[1] < 2:
            return
        rows, times = stamps
        if self._wrap:
            times[:] = unwrap(times, self._wrap)
        packet = np.median(np.diff(rows))
        self._slack = max(self._slack, (500 + 2 * packet) * self._period)
        if len(back := np.flatnonzero(np.diff(times) < -self._slack)):
            row = int(rows[back[0] + 1]) + 1
            raise FedEcgError(f"time runs backwards at sample {row:,}; {REMEDY}")

        lag = times - times[0] - (rows - rows[0]) * self._period
        window = min(WINDOW, len(lag))
        behind = move_max(lag, window, min_count=1)
        ahead = move_min(lag[::-1], window, min_count=1)[::-1]
        after = 1 + np.flatnonzero(ahead[1:] - behind[:-1] > (packet + 1) / 4 * self._period)
        after = after[after >= seen]
        spaced = np.linspace(seen, len(rows) - 1, min(LANDMARKS, len(fresh))).astype(int)
        self._landmarks.append(stamps[:, np.unique(np.concatenate([spaced, after - 1, after]))])
        self._firsts.append(rows[after])
        self._recent = stamps[:, -WINDOW:].copy()

    def fit(self) -> tuple[float, Integers, Integers]:
        """Return the time between rows, each run's first row, and how many samples late it is."""
        rows, times = np.hstack(self._landmarks)
        firsts = np.concatenate(self._firsts).astype(np.int64)
        run = np.searchsorted(firsts, rows, "right") - 1
        times = times - times[0]

        def run_means(values: Floats) -> Floats:
            return np.bincount(run, values) / np.bincount(run)

        x, y = rows - run_means(rows)[run], times - run_means(times)[run]
        period = float(x @ y / (x @ x))
        drift = 1e-4 * times[-1]  # of one quartz clock against another
        if not period > 0 or np.quantile(np.abs(y - x * period), 0.9) > self._slack / 2 + drift:
            raise FedEcgError(f"the times follow no steady sampling rate; {REMEDY}")
        lags = run_means(times / period - rows)
        shifts = np.rint(np.clip(lags - lags[0], 0, 1e15)).astype(np.int64)
        return period, firsts, np.maximum.accumulate(shifts)


def unwrap(times: Floats, wrap: float) -> Floats:
    """Carry times on past midnight, or past the hour if they state none."""
    steps = np.diff(times, prepend=times[:1])
    return times + wrap * np.cumsum(np.maximum(0, np.rint(-steps / wrap)))
