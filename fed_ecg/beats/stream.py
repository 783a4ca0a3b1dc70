"""`prepare` for a signal that is still arriving: the same steps, on its recent past."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.live import AHEAD, CleanedTail, LiveDetector, Settled
from fed_ecg.beats.detection.quality import FRAME_RATE, Stretch, joined
from fed_ecg.beats.features.gaps import MARGIN
from fed_ecg.beats.features.sets import FeatureSet
from fed_ecg.beats.prepare import Prepared
from fed_ecg.recordings.recording import Floats

HISTORY_BEATS = 120  # that stand for the patient's ordinary beat and rhythm
HISTORY_SECONDS, LEAST_SECONDS = (
    180,
    20,
)  # the signal of the last seconds is kept with or without beats
MAX_DELAY = 3.0  # seconds of signal from a beat to its report
WAIT = int(MAX_DELAY * FRAME_RATE) - AHEAD - 1  # frames (2.4 s); the detector takes the rest
IDLE = 18  # frames (0.8 s) of a step while no beat is waiting, as in a pause


class Step(NamedTuple):
    """What a stream knows after a step."""

    settled: Settled
    now: float  # seconds up to which all is settled
    recent: Prepared  # the history, whose last beat may be one that is not yet settled
    origin: int  # the second from which its times count
    due: slice  # of its beats: those that have a next one at last, or can wait no longer

    @property
    def has_due(self) -> bool:
        return self.due.start < self.due.stop


class Stream:
    """Holds the latest beats with their signal. Each step costs much the same, so it takes few."""

    def __init__(self, fs: float, leads: int, feature_set: FeatureSet) -> None:
        self._feature_set = feature_set
        self._detector = LiveDetector(fs, leads, history=HISTORY_SECONDS)
        self._own: CleanedTail | None = None  # for features that take another rate
        if feature_set.rate != RATE:
            seconds = self._detector.cleaned.size // RATE
            self._own = CleanedTail(feature_set.rate, min(leads, feature_set.leads), seconds)
        self._times: Floats = np.empty(0)
        self._unreadable: list[Stretch] = []
        self._waiting = 0  # of the last beats, which are not yet due

    def push(self, rows: Floats) -> Iterator[Step]:
        """Take (samples, leads), and yield each step that they allow."""
        return map(self._step, self._detector.steps(rows))

    def skip(self, count: int) -> Iterator[Step]:
        """As `push` of so many missing samples."""
        return map(self._step, self._detector.skip(count))

    def finish(self) -> Step:
        return self._step(self._detector.finish(), may_wait=False)

    def _step(self, settled: Settled, may_wait: bool = True) -> Step:
        now, times = self._detector.settled_seconds, np.concatenate([self._times, settled.times])
        self._times = times = times[times >= now - HISTORY_SECONDS][-HISTORY_BEATS:]
        origin = max(0, int(min(now - LEAST_SECONDS, *(times[:1] - MARGIN), now)))
        unreadable = joined([*self._unreadable, *settled.unreadable])
        self._unreadable = [stretch for stretch in unreadable if stretch.stop > origin]
        unreported = self._waiting + len(settled.times)
        self._waiting, self._detector.step = self._plan(bool(unreported) and may_wait)
        due = slice(len(times) - unreported, len(times) - self._waiting)
        return Step(settled, now, self._recent(origin), origin, due)

    def _plan(self, may_wait: bool) -> tuple[int, int]:
        """Return how many beats wait for a next one, and the frames until a report is due."""
        if self._detector.coming:
            return 0, WAIT
        left = int(self._times[-1] * FRAME_RATE) + WAIT - self._detector.settled if may_wait else 0
        return (1, left) if left > 0 else (0, IDLE)

    def _recent(self, origin: int) -> Prepared:
        detector = self._detector
        signal = own = detector.cleaned.since(origin)
        if self._own:
            stop = detector.cleaned.stop * self._own.rate // RATE
            self._own.follow(detector.raw, detector.fs, stop)
            own = self._own.since(origin)
        times = np.append(self._times, detector.coming or []) - origin
        unreadable = [Stretch(a - origin, b - origin, why) for a, b, why in self._unreadable]
        return Prepared(signal, times, unreadable, self._feature_set, own)
