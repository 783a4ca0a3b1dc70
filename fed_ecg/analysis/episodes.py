"""Episodes, found beat by beat so that a live stream and a whole recording share the rules."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from heapq import merge
from operator import itemgetter

from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.recordings.recording import CLASSES, Beats, N, S, V

PAUSE_SECONDS = 2.0
ASYSTOLE_SECONDS = 4.0  # without a beat, that are a pause even if no beat was read before them
PATTERNS = ("run", "bigeminy", "trigeminy")  # by the number of N beats between ectopic ones
PATTERN_BEATS = 3  # ectopic beats that make a pattern; two in a row are a couplet
RATE_INTERVALS = 8  # a momentary heart rate is the mean over this many
RHYTHMS = (*(f"{c} {pattern}" for c in "VS" for pattern in ("couplet", *PATTERNS)), "pause")


@dataclass(frozen=True, slots=True)
class Episode:
    """A rhythm that lasts from a start to a stop. Episodes may overlap.

    Attributes
    ----------
    rhythm : str
        One of RHYTHMS, such as "V run" or "pause".
    start_s, stop_s : float
        Seconds from the recording's start: a pattern's first and last beat, or those around a pause.
    beats : int
        The number of its beats. In a pattern only the ectopic ones count.
    at_least : bool
        Whether it is a pause that unreadable time or an end of the recording cuts short.
    """

    rhythm: str
    start_s: float
    stop_s: float
    beats: int
    at_least: bool = False

    @property
    def seconds(self) -> float:
        return self.stop_s - self.start_s


Episodes = list[Episode]


class PauseFinder:
    """Takes beats and unreadable stretches in order of time, and returns pauses as they end."""

    def __init__(self) -> None:
        self._since, self._after_beat = 0.0, False  # readable and without a beat since then

    def until(self, time: float, at_beat: bool = False) -> Episodes:
        """Return the pause under way, if it is one by `time`."""
        if time - self._since < (PAUSE_SECONDS if self._after_beat else ASYSTOLE_SECONDS):
            return []
        return [Episode("pause", self._since, time, 0, at_least=not (self._after_beat and at_beat))]

    def take(self, start: float, stop: float, is_beat: bool) -> Episodes:
        """Take a beat, which stops where it starts, or a stretch."""
        ended = self.until(start, is_beat)
        if stop >= self._since:
            self._since, self._after_beat = stop, is_beat
        return ended


class PatternFinder:
    """Takes beats and unreadable stretches in order of time, and returns patterns as they end."""

    def __init__(self) -> None:
        self._readable_from = float("-inf")
        self._recent: deque[float] = deque(maxlen=RATE_INTERVALS + 1)
        # The chain under way: beats of one class, each after `_spacing` N beats.
        self._class = self._count = self._spacing = 0
        self._first = self._last = 0.0
        self._normals = 0  # since its last beat

    @property
    def heart_rate(self) -> float | None:
        """Beats a minute over the latest intervals, or None if there is no readable one."""
        times = self._recent
        return 60 * (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else None

    @property
    def ongoing(self) -> Episode | None:
        """The episode that the latest beats form, which further beats may yet extend."""
        if self._count >= PATTERN_BEATS:
            pattern = PATTERNS[self._spacing]
        elif self._count == 2 and self._spacing == 0:
            pattern = "couplet"
        else:
            return None
        return Episode(f"{CLASSES[self._class]} {pattern}", self._first, self._last, self._count)

    def beat(self, time: float, beat_class: int) -> Episodes:
        """Take the next beat. `beat_class` is an index into CLASSES."""
        if time < self._readable_from or (self._recent and time <= self._recent[-1]):
            return []
        episodes = []
        if self._recent and time - self._recent[-1] >= PAUSE_SECONDS:
            episodes = self.finish()
        self._recent.append(time)

        if beat_class == N:
            self._normals += 1
            if self._count > 1 and self._normals > self._spacing:
                episodes += self._restart_at_last()
            return episodes
        if not self._count or beat_class != self._class or self._normals >= len(PATTERNS):
            episodes += self.finish()
            self._class, self._first = beat_class, time
        elif self._count > 1 and self._normals != self._spacing:
            episodes += self._restart_at_last()
        self._count += beat_class in (S, V)
        self._spacing, self._normals, self._last = self._normals, 0, time
        return episodes

    def unreadable(self, stretch: Stretch) -> Episodes:
        """Take a stretch, or a part of one, before the beats that follow its start."""
        self._readable_from = max(self._readable_from, stretch.stop)
        self._recent.clear()
        return self.finish()

    def finish(self) -> Episodes:
        """End the episode under way. Call this after the last beat."""
        episode, self._count = self.ongoing, 0
        return [episode] if episode else []

    def _restart_at_last(self) -> Episodes:
        """The last beat of one pattern may be the first of another."""
        episodes = self.finish()
        self._first, self._count = self._last, 1
        return episodes


def find_episodes(beats: Beats, unreadable: Iterable[Stretch], seconds: float) -> Episodes:
    """Return all episodes of a recording that lasts `seconds`, in order of time."""
    patterns, pauses, episodes = PatternFinder(), PauseFinder(), []
    each_beat = zip(map(float, beats.times), map(int, beats.classes), strict=True)
    in_order: Iterable[Stretch | tuple[float, int]] = merge(
        unreadable, each_beat, key=itemgetter(0)
    )
    for news in in_order:
        if isinstance(news, Stretch):
            episodes += patterns.unreadable(news) + pauses.take(
                news.start, news.stop, is_beat=False
            )
        else:
            episodes += patterns.beat(*news) + pauses.take(news[0], news[0], is_beat=True)
    return episodes + patterns.finish() + pauses.until(seconds)
