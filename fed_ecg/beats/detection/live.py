"""Clean a signal and find its beats as it arrives, with the detector that reads whole files."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from fed_ecg.beats.cleaning import RATE, filtered, resampled
from fed_ecg.beats.detection.evidence import gather, starts
from fed_ecg.beats.detection.finder import Finder
from fed_ecg.beats.detection.quality import FRAME, FRAME_RATE, Stretch, first_sample
from fed_ecg.graphs import Graph
from fed_ecg.recordings.recording import Floats

STEP = 9  # frames (0.4 s) settled at a time, unless `step` is set
AHEAD = 18  # frames (0.8 s) that must have arrived after a frame before it is settled
BEFORE, AFTER = 5, 2  # seconds that cleaning sees before the new samples, and assumes after them


@dataclass(frozen=True)
class Settled:
    """What has newly become final. A long unreadable stretch comes in touching pieces."""

    cleaned: Floats  # (samples, leads) at RATE, continuing those returned before
    times: Floats  # of beats, in seconds from the first sample
    unreadable: list[Stretch]


class Tail:
    """The latest rows of an endless array, from `start` up to `stop`."""

    def __init__(self, leads: int) -> None:
        self._parts: list[Floats] = [np.empty((0, leads), np.float32)]
        self.start = self.stop = 0

    @property
    def rows(self) -> Floats:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts, dtype=np.float32)]
        return self._parts[0]

    def extend(self, rows: Floats) -> None:
        self._parts.append(rows)
        self.stop += len(rows)

    def between(self, start: int, stop: int) -> Floats:
        return self.rows[start - self.start : stop - self.start]

    def forget(self, before: int) -> None:
        if before > self.start:
            self._parts, self.start = [self.between(before, self.stop)], before


class LiveDetector:
    """Takes raw samples in chunks of any size, and settles each moment 0.8 s and a step later."""

    def __init__(self, fs: float, leads: int = 1, detector: Graph | None = None) -> None:
        self.fs, self._detector = fs, detector
        self.settled, self.step = 0, STEP  # frames
        self.raw, self._cleaned = Tail(leads), Tail(leads)
        self._finder = Finder(fs, leads)

    @property
    def settled_seconds(self) -> float:
        """The time up to which all has been returned."""
        return self._cleaned.stop / RATE

    @property
    def lacking(self) -> int:
        """How many more samples the next step needs."""
        return int((self.settled + self.step + AHEAD) * self.fs / FRAME_RATE) + 1 - self.raw.stop

    def push(self, samples: Floats) -> Settled:
        """Take (samples, leads), in any unit, with NaN where a sample is missing."""
        self.raw.extend(np.array(samples, np.float32).reshape(-1, self._cleaned.rows.shape[1]))
        parts: list[Settled] = []
        while (lacking := self.lacking) <= 0:
            until = self.settled + self.step
            parts.append(self._settle(self.raw.stop + lacking, (until + AHEAD) * FRAME, until))
        return parts[0] if len(parts) == 1 else self._joined(parts)

    def finish(self) -> Settled:
        """Settle the rest, once the signal has ended."""
        length = round(self.raw.stop / self.fs * RATE)
        if length <= self._cleaned.stop:
            return self._joined([])
        return self._settle(self.raw.stop, length, ceil(length / FRAME))

    def _settle(self, raw_stop: int, cleaned_stop: int, until: int) -> Settled:
        first, history = starts(self.settled)
        self.raw.forget(int(first_sample(first, self.fs)))
        self._cleaned.forget(history * FRAME)
        raw, start = self.raw.between(self.raw.start, raw_stop), self._cleaned.stop
        fresh = self._clean(raw, range(start, cleaned_stop))
        cleaned = np.concatenate([self._cleaned.rows, fresh])
        evidence = gather(self.settled, raw, self.fs, cleaned, self._detector)
        found = self._finder.settle(evidence, range(self.settled, until))
        self.settled, final = until, fresh[: until * FRAME - start]
        self._cleaned.extend(final)
        return Settled(final, found.times, found.unreadable)

    def _clean(self, raw: Floats, wanted: range) -> Floats:
        """The filter looks seconds ahead. What has not arrived yet is taken to stay on the baseline."""
        first = max(0, wanted.start - BEFORE * RATE)
        position = first * self.fs / RATE - self.raw.start
        leads = resampled(raw, self.fs, RATE, position, wanted.stop - first)
        before, after = (
            edge.mean(axis=1, keepdims=True).repeat(AFTER * RATE, axis=1)
            for edge in (leads[:, :RATE], leads[:, -RATE:])
        )
        cleaned = filtered(np.hstack([before, leads, after]), RATE)
        return cleaned[:, AFTER * RATE + wanted.start - first :][:, : len(wanted)].T

    def _joined(self, parts: list[Settled]) -> Settled:
        return Settled(
            np.concatenate([self._cleaned.rows[:0], *(part.cleaned for part in parts)]),
            np.concatenate([np.empty(0), *(part.times for part in parts)]),
            [stretch for part in parts for stretch in part.unreadable],
        )
