"""Patterns in the classes and rates of beats, found one beat at a time."""

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from fed_ecg.analysis.episodes import BRADYCARDIA, PATTERNS, TACHYCARDIA, Episode, Episodes
from fed_ecg.analysis.pauses import ASYSTOLE_SECONDS, PAUSE_SECONDS
from fed_ecg.recordings.recording import CLASSES, F, N, S, V

PATTERN_BEATS = 3  # ectopic beats that make a pattern; two in a row are a couplet
RATE_INTERVALS = 8  # a momentary heart rate is the mean over this many
SALVO_BEATS = 10  # at the start of a ventricular run, that are one VT if any of them are
BRIDGED_INTERVALS = 2  # between two episodes of a rate that are one; a false beat makes two


class RateRule(NamedTuple):
    """A rhythm that is so many beats in a row above, or below, so many a minute."""

    rhythm: str
    beats: int
    rate: float
    above: bool = True


VT = RateRule("VT", PATTERN_BEATS, 100)
SVT = RateRule("SVT", PATTERN_BEATS, 100)
TOO_FAST = RateRule(TACHYCARDIA, 17, 140)
TOO_SLOW = RateRule(BRADYCARDIA, 5, 40, above=False)


def typical_interval(intervals: Collection[float]) -> float:
    """Return the mean of the middle half, which a missed or a false beat hardly moves."""
    quarter = len(intervals) // 4
    middle = sorted(intervals)[quarter : len(intervals) - quarter]
    return sum(middle) / len(middle)


class PatternFinder:
    """Takes beats and interruptions in order of time, and returns episodes as they end."""

    def __init__(self) -> None:
        self._resumes_at = float("-inf")
        self._recent: deque[float] = deque(maxlen=RATE_INTERVALS + 1)
        self._fast, self._slow = _RateFinder(TOO_FAST), _RateFinder(TOO_SLOW)
        self._run: _Run | None = None
        self._alternation = _AlternationFinder()

    @property
    def heart_rate(self) -> float | None:
        """Beats a minute over the latest intervals, or None if there is no readable one."""
        times = self._recent
        return 60 * (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else None

    @property
    def ongoing(self) -> Episodes:
        """The episodes that further beats may yet extend. A couplet is known only once it ends."""
        run = self._run.ongoing if self._run else []
        return run + self._alternation.ongoing + self._fast.ongoing + self._slow.ongoing

    def beat(self, time: float, beat_class: int) -> Episodes:
        """Take the next beat. `beat_class` is an index into CLASSES."""
        interval = time - self._recent[-1] if self._recent else None
        if time < self._resumes_at or (interval is not None and interval <= 0):
            return []
        ended = self.pause(interval) if interval and interval >= PAUSE_SECONDS else []
        self._recent.append(time)

        family = V if beat_class == F else beat_class  # a fusion beat is partly ventricular
        if self._run and family != self._run.family:
            ended += self._end_run()
        if family in (S, V):
            self._run = self._run or _Run(family, time)
            ended += self._run.beat(time, beat_class)
        ended += self._alternation.beat(time, beat_class)
        return ended + self._fast.beat(time) + self._slow.beat(time)

    def pause(self, seconds: float) -> Episodes:
        """End what a pause of that length ends. A slow rhythm outlasts all but asystole."""
        ended = self._end_run() + self._alternation.finish() + self._fast.finish()
        return ended + self._slow.finish() if seconds >= ASYSTOLE_SECONDS else ended

    def interrupt(self, until: float) -> Episodes:
        """Take unreadable time or VF, or a part of it, before the beats that follow its start."""
        self._resumes_at = max(self._resumes_at, until)
        self._recent.clear()
        return self.finish()

    def finish(self) -> Episodes:
        """End all that is under way. Call this after the last beat."""
        return self.pause(float("inf"))

    def _end_run(self) -> Episodes:
        run, self._run = self._run, None
        return run.finish() if run else []


class _RateFinder:
    """Joins the windows of beats that meet a rule into episodes."""

    def __init__(self, rule: RateRule) -> None:
        self._rule, self._limit = rule, 60 / rule.rate
        self._times: deque[float] = deque(maxlen=rule.beats)
        self._intervals: deque[float] = deque(maxlen=rule.beats - 1)
        self._since_extreme = rule.beats  # intervals since the last one beyond the limit
        self._first = self._last = 0.0  # of the episode under way
        self._count = self._since_last = 0  # beats in it, and after it

    @property
    def ongoing(self) -> Episodes:
        if not self._count:
            return []
        return [Episode(self._rule.rhythm, self._first, self._last, self._count)]

    def beat(self, time: float) -> Episodes:
        times, window = self._times, self._rule.beats
        if times:
            self._intervals.append(interval := time - times[-1])
            self._since_extreme = 0 if self._is_extreme(interval) else self._since_extreme + 1
        times.append(time)
        if not self._count:
            if self._since_extreme < window and self._qualifies():
                self._first, self._last, self._count, self._since_last = times[0], time, window, 0
            return []
        self._since_last += 1
        if not self._since_extreme and self._qualifies():
            self._last, self._count, self._since_last = time, self._count + self._since_last, 0
        return self._end() if self._since_last >= window - 1 + BRIDGED_INTERVALS else []

    def finish(self) -> Episodes:
        self._times.clear()
        self._intervals.clear()
        return self._end()

    def _end(self) -> Episodes:
        ended, self._count = self.ongoing, 0
        return ended

    def _qualifies(self) -> bool:
        is_full = len(self._times) == self._rule.beats
        return is_full and self._is_extreme(typical_interval(self._intervals))

    def _is_extreme(self, interval: float) -> bool:
        return interval < self._limit if self._rule.above else interval > self._limit


class _Run:
    """Ectopic beats in a row: all S, or V and F in any mix. F beats alone make no episode."""

    def __init__(self, family: int, time: float) -> None:
        self.family, self._first, self._last = family, time, time
        self._count = self._unfused = 0
        self._salvo: Episodes = []  # its first beats as one VT, once any of them are fast
        self._tachycardia = _RateFinder(VT if family == V else SVT)

    @property
    def ongoing(self) -> Episodes:
        if self._count < PATTERN_BEATS or not self._unfused:
            return []
        is_salvo = self._salvo and self._count <= SALVO_BEATS
        return [
            self._episode("run"),
            *self._salvo,
            *([] if is_salvo else self._tachycardia.ongoing),
        ]

    def beat(self, time: float, beat_class: int) -> Episodes:
        self._last = time
        self._count += 1
        self._unfused += beat_class != F
        ended = self._tachycardia.beat(time)
        is_fast = self._salvo or self._tachycardia.ongoing
        if self.family == V and is_fast and self._count <= SALVO_BEATS:
            self._salvo = [Episode("VT", self._first, time, self._count)]
        elif self._count >= SALVO_BEATS + VT.beats - 1:  # no later VT can start within it
            ended, self._salvo = self._salvo + ended, []
        return ended if self._unfused else []

    def finish(self) -> Episodes:
        if self._count == self._unfused == 2:
            return [self._episode("couplet")]
        return self.ongoing

    def _episode(self, pattern: str) -> Episode:
        return Episode(f"{CLASSES[self.family]} {pattern}", self._first, self._last, self._count)


class _AlternationFinder:
    """Follows a chain of ectopic beats of one class, each after the same number of N beats."""

    def __init__(self) -> None:
        self._class = self._count = self._spacing = 0
        self._first = self._last = 0.0
        self._normals = 0  # since its last beat

    @property
    def ongoing(self) -> Episodes:
        if self._count < PATTERN_BEATS or not self._spacing:
            return []
        rhythm = f"{CLASSES[self._class]} {PATTERNS[self._spacing]}"
        return [Episode(rhythm, self._first, self._last, self._count)]

    def beat(self, time: float, beat_class: int) -> Episodes:
        if beat_class == N:
            self._normals += 1
            is_broken = self._count > 1 and self._normals > self._spacing
            return self._restart_at_last() if is_broken else []
        ended = []
        if not self._count or beat_class != self._class or self._normals >= len(PATTERNS):
            ended = self.finish()
            self._class, self._first = beat_class, time
        elif self._count > 1 and self._normals != self._spacing:
            ended = self._restart_at_last()
        self._count += beat_class in (S, V)
        self._spacing, self._normals, self._last = self._normals, 0, time
        return ended

    def finish(self) -> Episodes:
        ended, self._count = self.ongoing, 0
        return ended

    def _restart_at_last(self) -> Episodes:
        """The last beat of one pattern may be the first of another."""
        ended = self.finish()
        self._first, self._count = self._last, 1
        return ended
