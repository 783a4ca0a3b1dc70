"""Clean a signal and find its beats as it arrives, with the detector that reads whole files."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from fed_ecg.beats.cleaning import RATE, clean
from fed_ecg.beats.detection.finder import Finder
from fed_ecg.beats.detection.network import Detector
from fed_ecg.beats.detection.quality import FRAME, Stretch, first_sample
from fed_ecg.recordings.recording import Floats

STEP = 9  # frames (0.4 s) settled at a time
AHEAD = 18  # frames (0.8 s) that must have arrived after a frame before it is settled
RESPONSE = 6 * RATE  # samples over which cleaning spreads an impulse, each way
LOBES = 8  # of the resampling kernel, each way


@dataclass(frozen=True)
class Settled:
    """What has newly become final. A long unreadable stretch comes in touching pieces."""

    cleaned: Floats  # (samples, leads) at RATE, continuing those returned before
    times: Floats  # of beats, in seconds from the first sample
    unreadable: list[Stretch]


class LiveDetector:
    """Takes raw samples in chunks of any size, and settles each moment 0.8 to 1.3 s later."""

    def __init__(self, fs: float, leads: int = 1, detector: Detector | None = None) -> None:
        self.fs = fs
        self._finder = Finder(fs, leads, detector)
        self._cleaner = _Cleaner(fs, leads)
        self._raw, self._cleaned = Tail(leads), Tail(leads)

    @property
    def settled_seconds(self) -> float:
        """The time up to which all has been returned."""
        return self._cleaned.stop / RATE

    def push(self, samples: Floats) -> Settled:
        """Take (samples, leads), in any unit, with NaN where a sample is missing."""
        self._raw.extend(samples)
        parts: list[Settled] = []
        while True:
            until = self._finder.settled + STEP
            needed = int(first_sample(until + AHEAD, self.fs)) + self._cleaner.reach + 1
            if needed > self._raw.stop:
                return self._gather(parts)
            parts.append(self._settle(needed, (until + AHEAD) * FRAME, until))

    def finish(self) -> Settled:
        """Settle the rest, once the signal has ended."""
        length = round(self._raw.stop / self.fs * RATE)
        if length <= self._cleaned.stop:
            return self._gather([])
        return self._gather([self._settle(self._raw.stop, length, ceil(length / FRAME))])

    def _settle(self, raw_stop: int, cleaned_stop: int, until: int) -> Settled:
        finder, start = self._finder, self._cleaned.stop
        self._raw.forget(int(first_sample(finder.raw_from, self.fs)))
        self._cleaned.forget(finder.cleaned_from * FRAME)
        raw = self._raw.rows[: raw_stop - self._raw.start]
        fresh = self._cleaner.clean(raw, self._raw.start, range(start, cleaned_stop))
        found = finder.settle(raw, np.concatenate([self._cleaned.rows, fresh]), until)
        final = fresh[: until * FRAME - start]
        self._cleaned.extend(final)
        return Settled(final.astype(np.float32), found.times, found.unreadable)

    def _gather(self, parts: list[Settled]) -> Settled:
        nothing = np.empty((0, self._raw.rows.shape[1]), np.float32)
        return Settled(
            np.concatenate([nothing, *(part.cleaned for part in parts)]),
            np.concatenate([np.empty(0), *(part.times for part in parts)]),
            [stretch for part in parts for stretch in part.unreadable],
        )


class Tail:
    """The latest rows of an endless array, from `start` up to `stop`."""

    def __init__(self, leads: int) -> None:
        self.rows = np.empty((0, leads))
        self.start = 0

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)

    def extend(self, rows: Floats) -> None:
        self.rows = np.concatenate([self.rows, np.reshape(rows, (-1, self.rows.shape[1]))])

    def forget(self, before: int) -> None:
        if before > self.start:
            self.rows, self.start = self.rows[before - self.start :], before


class _Cleaner:
    """Applies `clean` to a growing signal, as a convolution with its impulse response.

    The filter looks seconds ahead. What has not arrived yet is taken to stay on the baseline.
    """

    def __init__(self, fs: float, leads: int) -> None:
        self._fs = fs
        self._width = max(1, fs / RATE)  # of a lobe, in raw samples
        self.reach = ceil(LOBES * self._width)
        impulse = np.zeros((6 * RESPONSE + 1, 1))
        impulse[3 * RESPONSE] = 1
        response = clean(impulse, RATE)[2 * RESPONSE : -2 * RESPONSE, 0].astype(float)
        self._response = response - response.mean()
        self._resampled = Tail(leads)

    def clean(self, raw: Floats, raw_start: int, wanted: range) -> Floats:
        """Return the cleaned samples `wanted`, given the raw ones from `raw_start` on."""
        positions = np.arange(self._resampled.stop, wanted.stop) * self._fs / RATE - raw_start
        self._resampled.extend(self._resample(raw, positions))
        self._resampled.forget(wanted.start - RESPONSE)
        before = RESPONSE - (wanted.start - self._resampled.start)
        return np.stack([self._filter(lead, before) for lead in self._resampled.rows.T], axis=1)

    def _resample(self, raw: Floats, positions: Floats) -> Floats:
        taps = positions.astype(int)[:, None] + np.arange(1 - self.reach, self.reach + 1)
        offset = (taps - positions[:, None]) / self._width
        kernel = np.sinc(offset) * np.sinc(offset / LOBES)  # Lanczos
        near = raw[taps.clip(0, len(raw) - 1)]
        if not np.isfinite(near).all():
            near = np.stack([_bridged(lead) for lead in raw.T], axis=1)[taps.clip(0, len(raw) - 1)]
        return np.einsum("st,stl->sl", kernel / kernel.sum(axis=1, keepdims=True), near)

    def _filter(self, lead: Floats, before: int) -> Floats:
        lead = np.nan_to_num(_bridged(lead))
        first, last = lead[:RATE].mean(), lead[-RATE:].mean()
        padded = np.concatenate([np.full(before, first), lead, np.full(RESPONSE, last)])
        return np.convolve(padded, self._response, "valid")


def _bridged(lead: Floats) -> Floats:
    """Draw straight lines across the missing samples, unless all are missing."""
    known = np.flatnonzero(np.isfinite(lead))
    return np.interp(np.arange(len(lead)), known, lead[known]) if len(known) else lead
