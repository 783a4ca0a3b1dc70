"""Heart rate, burden and readable time over a whole recording."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fed_ecg.analysis.episodes import PATTERNS, Episode, Episodes
from fed_ecg.analysis.patterns import RATE_INTERVALS
from fed_ecg.beats.detection.quality import Stretch, readable_intervals, unreadable_before
from fed_ecg.recordings.recording import CLASSES, Beats, Floats
from fed_ecg.summary.summary import BurdenTrend, Period, RateTrend, Series

HOUR = 3600
ROUND_PERIODS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, HOUR]
ROUND_PERIODS += [HOUR * hours for hours in (2, 6, 12, 24, 48)]
RATE_POINTS = 500  # at most
BURDEN_BARS = 36  # at most, until each is an hour
SHORTEST_BAR = 10  # seconds


class Trends:
    """Sums up the beats of a recording that lasts `seconds`, over periods of any length."""

    def __init__(
        self,
        beats: Beats,
        unreadable: Sequence[Stretch],
        seconds: float,
        named: Sequence[Episode] = (),
    ) -> None:
        self._beats, self._unreadable, self._seconds = beats, unreadable, seconds
        self.intervals = beat_intervals(beats.times, unreadable, named)

    def periods(self, length: float, episodes: Episodes | None = None) -> list[Period]:
        """Return the figures of each `length` seconds, such as each hour."""
        edges = np.append(np.arange(0, max(self._seconds, 1e-9), length), self._seconds)
        firsts = [0, *np.searchsorted(self._beats.times, edges[1:-1]), len(self._beats)]
        lost = np.diff(unreadable_before(edges, self._unreadable)).tolist()
        started = Counter((e.start_s // length, e.rhythm.split()[-1]) for e in episodes or ())
        periods = []
        for index, (start, stop) in enumerate(pairwise(edges.tolist())):
            inside = slice(firsts[index], firsts[index + 1])
            counts = np.bincount(self._beats.classes[inside], minlength=len(CLASSES)).tolist()
            intervals = self.intervals[inside][np.isfinite(self.intervals[inside])]
            period = Period(
                start_s=start,
                stop_s=stop,
                beats=sum(counts),
                counts=dict(zip(CLASSES, counts, strict=True)),
                burden={c: _ratio(100 * counts[i], sum(counts)) for i, c in enumerate(CLASSES)},
                heart_rate=_ratio(60 * len(intervals), float(intervals.sum())),
                patterns={name: started[index, name] for name in ("couplet", *PATTERNS, "pause")},
                readable_s=stop - start - lost[index],
                unreadable_s=lost[index],
                unreadable_share=_ratio(100 * lost[index], stop - start) or 0,
            )
            periods.append(period)
        return periods

    def momentary_rates(self) -> Floats:
        """Return the rate over the RATE_INTERVALS that end at each beat; NaN unless all are readable."""
        intervals = np.append(self.intervals, np.nan)  # `convolve` refuses an empty array
        spans = np.convolve(intervals, np.ones(RATE_INTERVALS))[: len(self._beats)]
        return 60 * RATE_INTERVALS / spans

    def heart_rate(self) -> RateTrend:
        length = round_period(self._seconds / RATE_POINTS)
        if length == 1:
            lost = [(stretch.start, stretch.stop) for stretch in self._unreadable]
            return RateTrend(None, self._beats.times.tolist(), series(60 / self.intervals), lost)
        periods = self.periods(length)
        return RateTrend(
            period_s=length,
            times_s=[(period.start_s + period.stop_s) / 2 for period in periods],
            rates=[period.heart_rate for period in periods],
            unreadable=[(p.start_s, p.stop_s) for p in periods if p.unreadable_s >= p.readable_s],
        )

    def burden(self) -> BurdenTrend:
        length = min(HOUR, round_period(max(SHORTEST_BAR, self._seconds / BURDEN_BARS)))
        periods = self.periods(length)
        if len(periods) > 1 and self._seconds - periods[-1].start_s < length / 4:
            periods.pop()  # too few beats for a share
        burden = {name: [period.burden[name] for period in periods] for name in "SV"}
        return BurdenTrend(length, [period.start_s for period in periods], burden)


def beat_intervals(
    times: Floats, unreadable: Sequence[Stretch], named: Sequence[Episode]
) -> Floats:
    """Return each beat's seconds since the one before: NaN across unreadable time or VF."""
    intervals = readable_intervals(times, unreadable)
    for vf in (episode for episode in named if episode.rhythm == "VF"):
        intervals[times.searchsorted(vf.start_s, "right") : times.searchsorted(vf.stop_s) + 1] = (
            np.nan
        )
    return intervals


def round_period(at_least: float) -> int:
    """Return a number of seconds that reads well on an axis."""
    return next((period for period in ROUND_PERIODS if period >= at_least), ROUND_PERIODS[-1])


def series(values: Floats) -> Series:
    """Return plain numbers, with None for NaN, which JSON lacks."""
    plain = values.astype(object)
    plain[~np.isfinite(values)] = None
    return plain.tolist()


def _ratio(above: float, below: float) -> float | None:
    return above / below if below > 0 else None
