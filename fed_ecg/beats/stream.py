"""`prepare` for a signal that is still arriving: the same steps, on its recent past."""

import numpy as np

from fed_ecg.beats.cleaning import RATE, clean
from fed_ecg.beats.detection.live import LiveDetector, Settled, Tail
from fed_ecg.beats.detection.quality import Stretch, joined
from fed_ecg.beats.features.gaps import MARGIN
from fed_ecg.beats.features.sets import FeatureSet
from fed_ecg.beats.prepare import Prepared
from fed_ecg.recordings.recording import Floats

HISTORY_BEATS = 120  # that stand for the patient's ordinary beat and rhythm
HISTORY_SECONDS = 180


class Stream:
    """Holds the latest beats with their signal."""

    def __init__(self, fs: float, leads: int, feature_set: FeatureSet) -> None:
        self.detector, self._feature_set = LiveDetector(fs, leads), feature_set
        self.times: Floats = np.empty(0)  # in seconds from the first sample
        self._raw, self._cleaned = Tail(leads), Tail(leads)
        self._unreadable: list[Stretch] = []

    def push(self, rows: Floats) -> Settled | None:
        """Take samples, at most those that the detector lacks. Return its news, if it took a step."""
        if self._feature_set.rate != RATE:
            self._raw.extend(rows)
        if len(rows) < self.detector.lacking:
            self.detector.raw.extend(rows)
            return None
        return self._keep(self.detector.push(rows))

    def finish(self) -> Settled:
        return self._keep(self.detector.finish())

    def recent(self) -> Prepared:
        """Return the history. Its times count from the start of its own signal."""
        origin, fs, rate = self._cleaned.start / RATE, self.detector.fs, self._feature_set.rate
        signal = own = self._cleaned.rows
        if rate != RATE:
            raw = self._raw.between(self._raw.start, int(self.detector.settled_seconds * fs))
            own = clean(raw[:, : self._feature_set.leads], fs, rate)
        unreadable = [Stretch(a - origin, b - origin, why) for a, b, why in self._unreadable]
        return Prepared(signal, self.times - origin, unreadable, self._feature_set, own)

    def _keep(self, settled: Settled) -> Settled:
        now, times = self.detector.settled_seconds, np.append(self.times, settled.times)
        self.times = times[times >= now - HISTORY_SECONDS][-HISTORY_BEATS:]
        second = int((self.times[0] if len(self.times) else now) - MARGIN)
        self._cleaned.extend(settled.cleaned)
        self._cleaned.forget(second * RATE)
        self._raw.forget(min(round(second * self.detector.fs), self._raw.stop))
        unreadable = joined([*self._unreadable, *settled.unreadable])
        self._unreadable = [stretch for stretch in unreadable if stretch.stop > second]
        return settled
