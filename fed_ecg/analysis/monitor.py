"""Classify beats as the samples arrive, with the steps that `analyze` takes."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from fed_ecg.analysis.classify import beat_classes, beat_probabilities
from fed_ecg.analysis.inputs import ModelSource, as_model
from fed_ecg.analysis.updates import Reporter, Update
from fed_ecg.beats.cleaning import RATE, clean
from fed_ecg.beats.detection.live import AHEAD, STEP, LiveDetector, Settled, Tail
from fed_ecg.beats.detection.quality import FRAME_RATE, Stretch, joined
from fed_ecg.beats.features.gaps import MARGIN
from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.limits import check_rate
from fed_ecg.recordings.recording import Floats, N

MAX_DELAY = 3.0  # seconds of signal from a beat to its report
WAIT = (
    MAX_DELAY - (STEP + AHEAD) / FRAME_RATE - 0.1
)  # the detector and its resampling take the rest
HISTORY_BEATS = 120  # that stand for the patient's ordinary beat and rhythm
HISTORY_SECONDS = 180


class Monitor:
    """Takes samples at `fs` Hz in chunks of any size, and returns beats and events.

    A beat is returned within MAX_DELAY seconds of signal. Results don't depend on the chunks.
    """

    def __init__(self, fs: float, leads: int = 1, model: ModelSource = None) -> None:
        check_rate(fs)
        if leads not in (1, 2):
            raise FedEcgError(f"a monitor takes 1 or 2 leads, not {leads}; put the main lead first")
        self.fs, self.leads, self.model = fs, leads, as_model(model)
        self._detector, self._reporter = LiveDetector(fs, leads), Reporter()
        self._raw, self._cleaned = Tail(leads), Tail(leads)
        self._times: deque[float] = deque(maxlen=HISTORY_BEATS)
        self._waiting = 0  # the last of `_times` that have no class yet
        self._unreadable: list[Stretch] = []
        self._finished = False

    def push(self, samples: ArrayLike) -> list[Update]:
        """Take (samples,) or (samples, leads) in any unit, with NaN where a sample is missing."""
        rows, updates = self._checked(samples), []
        size = int(self.fs * STEP / FRAME_RATE) - 1  # so that the detector takes one step at most
        for start in range(0, len(rows), size):
            piece = rows[start : start + size]
            if self.model.features.rate != RATE:
                self._raw.extend(piece)
            if len((settled := self._detector.push(piece)).cleaned):
                updates += self._step(settled, WAIT)
        return updates

    def finish(self) -> list[Update]:
        """Return the last beats and end the open events, once the signal has ended."""
        if self._finished:
            return []
        self._finished = True
        return self._step(self._detector.finish(), 0) + self._reporter.finish()

    def follow(self, chunks: Iterable[ArrayLike]) -> Iterator[Update]:
        """Push each chunk as it comes, and finish after the last."""
        for chunk in chunks:
            yield from self.push(chunk)
        yield from self.finish()

    def _checked(self, samples: ArrayLike) -> Floats:
        if self._finished:
            raise FedEcgError("this monitor has finished; make a new one")
        try:
            rows = np.asarray(samples, float)
        except (TypeError, ValueError) as error:
            raise FedEcgError(f"the samples must be an array of numbers ({error})") from error
        if rows.size and rows.shape[1:] != (self.leads,) and (rows.ndim > 1 or self.leads > 1):
            raise FedEcgError(f"the chunk's shape is {rows.shape}; pass (samples, {self.leads})")
        return np.where(np.abs(rows) < 1e30, rows, np.nan).reshape(-1, self.leads)

    def _step(self, settled: Settled, wait: float) -> list[Update]:
        """Take what the detector has settled, and classify the beats that can wait no longer."""
        now = self._detector.settled_seconds
        self._cleaned.extend(settled.cleaned)
        self._times.extend(settled.times.tolist())
        self._waiting += len(settled.times)
        self._unreadable = joined([*self._unreadable, *settled.unreadable])
        updates = self._reporter.found(settled.times, settled.unreadable)
        if self._waiting and self._times[-self._waiting] <= now - wait:
            updates += self._classify(now - wait)
        self._forget(now)
        return updates + self._reporter.lasting(now)

    def _classify(self, due: float) -> list[Update]:
        """Report the beats up to `due` seconds."""
        origin = self._cleaned.start / RATE
        times = np.array(self._times)
        unreadable = [Stretch(a - origin, b - origin, why) for a, b, why in self._unreadable]
        first = len(times) - self._waiting
        stop = int(times.searchsorted(due, "right"))
        self._waiting = len(times) - stop

        probabilities = beat_probabilities(self.model, self._signal(), times - origin, unreadable)
        classes = probabilities.argmax(axis=1)
        if (classes[first:stop] != N).any():  # only these may turn out to be Q
            classes = beat_classes(self._cleaned.rows, times - origin, probabilities, unreadable)
        return [
            update
            for i in range(first, stop)
            for update in self._reporter.beat(
                float(times[i]), int(classes[i]), float(probabilities[i, classes[i]])
            )
        ]

    def _signal(self) -> Floats:
        """Return the history, cleaned at the model's rate."""
        if self.model.features.rate == RATE:
            return self._cleaned.rows
        length = int(self._detector.settled_seconds * self.fs) - self._raw.start
        return clean(self._raw.rows[:length], self.fs, self.model.features.rate)

    def _forget(self, now: float) -> None:
        while self._times and self._times[0] < now - HISTORY_SECONDS:
            self._times.popleft()
        second = int((self._times[0] if self._times else now) - MARGIN)
        self._cleaned.forget(second * RATE)
        self._raw.forget(min(round(second * self.fs), self._raw.stop))
        self._unreadable = [stretch for stretch in self._unreadable if stretch.stop > second]
