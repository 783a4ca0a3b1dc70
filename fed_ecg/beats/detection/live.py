"""Clean a signal and find its beats as it arrives, with the detector that reads whole files."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from fed_ecg.beats.cleaning import RATE, filtered_excerpt, resampled
from fed_ecg.beats.detection.evidence import CONTEXT, LEVEL_BACK, MEMORY, gather
from fed_ecg.beats.detection.finder import Finder
from fed_ecg.beats.detection.quality import FRAME, FRAME_RATE, Stretch, first_sample
from fed_ecg.beats.series import median
from fed_ecg.graphs import Graph
from fed_ecg.recordings.recording import Floats

STEP = 9  # frames (0.4 s) settled at a time, unless `step` is set, to at most 3 s
AHEAD = 13  # frames (0.6 s) that must follow a frame; with fewer, a flat line starts as clipping
CALM_CONTEXT = 68  # frames (3 s); the rest of the context helps only in noise and in a pause
REVISED, BEFORE = 2, 3  # seconds that a step cleans anew, and that it sees before those
REACH = 4  # seconds that a step and what it sees ahead add at most
STEP_SECONDS = 12  # of signal, which is all that a step looks at


@dataclass(frozen=True)
class Settled:
    """What has newly become final. A long unreadable stretch comes in touching pieces."""

    cleaned: Floats  # (samples, leads) at RATE, continuing those returned before
    times: Floats  # of beats, in seconds from the first sample
    unreadable: list[Stretch]


class Tail:
    """The rows of an endless array from `start` up to `stop`: at least the last `size`."""

    def __init__(self, size: int, leads: int) -> None:
        self.size, self.leads = size, leads
        self.start = self.stop = 0
        self._buffer = np.zeros((size + size // 4, leads), np.float32)

    def between(self, start: int, stop: int) -> Floats:
        """Return a view, which holds until the next write."""
        return self._buffer[start - self.start : stop - self.start]

    def write(self, start: int, rows: Floats) -> None:
        """Put rows from `start` on, in place of any that were there."""
        self.stop, rows = start + len(rows), rows[-self.size :]
        if self.stop - self.start > len(self._buffer):
            kept = self.between(self.stop - self.size, start)
            self._buffer[: len(kept)], self.start = kept, self.stop - self.size
        self.between(self.stop - len(rows), self.stop)[:] = rows

    def fill(self, stop: int, value: float) -> None:
        self.write(self.stop, np.broadcast_to(value, (stop - self.stop, self.leads)))


class CleanedTail(Tail):
    """The latest cleaned signal. The filter looks seconds ahead, so the last rows are provisional."""

    def __init__(self, rate: int, leads: int, seconds: int) -> None:
        super().__init__(seconds * rate, leads)
        self.rate = rate

    def since(self, second: int) -> Floats:
        return self.between(second * self.rate, self.stop).copy()

    def follow(self, raw: Tail, fs: float, stop: int) -> None:
        """Clean up to the row `stop`."""
        if (leap := stop - REACH * self.rate) > self.stop:  # only over a gap
            self.fill(leap, 0)
        revised = max(0, self.stop - REVISED * self.rate)
        first = max(0, revised - BEFORE * self.rate)
        start, fraction = divmod(first * fs / self.rate, 1)
        samples = raw.between(int(start), raw.stop)[:, : self.leads]
        leads = resampled(samples, fs, self.rate, fraction, stop - first)
        self.write(revised, filtered_excerpt(leads, self.rate)[:, revised - first :].T)


class LiveDetector:
    """Takes raw samples in chunks of any size, and settles each moment 0.6 s and a step later."""

    def __init__(
        self, fs: float, leads: int = 1, detector: Graph | None = None, history: int = 0
    ) -> None:
        """`cleaned` keeps `history` seconds more than the detector needs."""
        self.fs, self._detector = fs, detector
        self.settled, self.step = 0, STEP  # frames
        self.raw = Tail(ceil(STEP_SECONDS * fs), leads)
        self.cleaned = CleanedTail(RATE, leads, STEP_SECONDS + history)
        self._levels, self._finder = Tail(MEMORY, leads), Finder(fs, leads)

    @property
    def settled_seconds(self) -> float:
        """The time up to which all has been returned."""
        return min(self.settled * FRAME, self.cleaned.stop) / RATE

    @property
    def coming(self) -> float | None:
        """The time of the first beat that is not yet settled, if it is already plain to see."""
        return self._finder.coming

    def push(self, samples: Floats) -> Settled:
        """Take (samples, leads), in any unit, with NaN where a sample is missing."""
        return self._joined(list(self.steps(np.reshape(samples, (-1, self.raw.leads)))))

    def steps(self, rows: Floats) -> Iterator[Settled]:
        """As `push`, but yield the news of each step. The caller may set `step` between them."""
        while len(rows):
            until = self.settled + self.step
            lacking = int((until + AHEAD) * self.fs / FRAME_RATE) + 1 - self.raw.stop
            self.raw.write(self.raw.stop, rows[:lacking])
            if len(rows) >= lacking:
                yield self._settle(until, (until + AHEAD) * FRAME)
            rows = rows[lacking:]

    def skip(self, count: int) -> Iterator[Settled]:
        """As `steps` of so many missing samples, but with one leap over all except the first."""
        walked = min(count, self.raw.size)
        yield from self.steps(np.full((walked, self.raw.leads), np.nan))
        if count > walked:
            start = self.settled
            self.raw.fill(self.raw.stop + count - walked, np.nan)
            self.settled = max(start, int(self.raw.stop / self.fs * FRAME_RATE) - AHEAD - 1)
            self.cleaned.follow(self.raw, self.fs, (self.settled + AHEAD) * FRAME)
            self._levels.fill(self.settled + AHEAD, 0)
            blank = np.broadcast_to(0.0, ((self.settled - start) * FRAME, self.raw.leads))
            gap = Stretch(start / FRAME_RATE, self.settled / FRAME_RATE, "missing")
            yield Settled(blank, np.empty(0), [gap])

    def finish(self) -> Settled:
        """Settle the rest, once the signal has ended."""
        length = round(self.raw.stop / self.fs * RATE)
        if length <= self.settled * FRAME:
            return self._joined([])
        return self._settle(ceil(length / FRAME), length)

    def _settle(self, until: int, length: int) -> Settled:
        """Settle the frames before `until`, from the first `length` cleaned samples."""
        context = CALM_CONTEXT if self._finder.is_calm else CONTEXT
        new, first = range(self.settled, until), max(0, self.settled - context)
        self.cleaned.follow(self.raw, self.fs, length)
        evidence = gather(
            range(first, ceil(length / FRAME)),
            self.raw.between(int(first_sample(first, self.fs)), self.raw.stop),
            self.fs,
            self.cleaned.between(max(0, first - LEVEL_BACK) * FRAME, length),
            self._detector,
            partial(self._usual_level, first),
        )
        found, self.settled = self._finder.settle(evidence, new), until
        cleaned = self.cleaned.between(new.start * FRAME, min(until * FRAME, length))
        return Settled(cleaned.copy(), found.times, found.unreadable)

    def _usual_level(self, first: int, local: Floats, count: int) -> Floats:
        """A minute's median hardly moves within a step, so that of its last frame serves for all."""
        self._levels.write(first, local[:, -count:].T)
        minute = self._levels.between(max(0, first + count - MEMORY), first + count)
        return median(minute)[:, None]

    def _joined(self, parts: list[Settled]) -> Settled:
        nothing = np.empty((0, self.raw.leads), np.float32)
        return Settled(
            np.concatenate([nothing, *(part.cleaned for part in parts)]),
            np.concatenate([np.empty(0), *(part.times for part in parts)]),
            [stretch for part in parts for stretch in part.unreadable],
        )
