"""Rhythm events, found beat by beat so that a live stream and a whole recording share the rules."""

from collections import deque
from collections.abc import Iterable
from heapq import merge
from typing import NamedTuple

from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.recordings.recording import CLASSES, Beats, N, S, V

PAUSE_SECONDS = 2.0
ASYSTOLE_SECONDS = 4.0  # without a beat, that are a pause even if no beat was read before them
PATTERNS = ("run", "bigeminy", "trigeminy")  # by the number of N beats between ectopic ones
PATTERN_BEATS = 3  # ectopic beats that make a pattern; two in a row are a couplet
RATE_INTERVALS = 8  # a momentary heart rate is the mean over this many
KINDS = (*(f"{c} {kind}" for c in "VS" for kind in ("couplet", *PATTERNS)), "pause")


class Event(NamedTuple):
    """One of KINDS, from its first to its last beat in seconds. `beats` counts the ectopic ones."""

    kind: str
    start: float
    stop: float
    beats: int
    at_least: bool = False  # a pause that unreadable time or an end of the recording cuts short

    @property
    def seconds(self) -> float:
        return self.stop - self.start


class PauseFinder:
    """Takes beats and unreadable stretches in order of time, and returns pauses as they end."""

    def __init__(self) -> None:
        self._since, self._after_beat = 0.0, False  # readable and without a beat since then

    def until(self, time: float, at_beat: bool = False) -> list[Event]:
        """Return the pause under way, if it is one by `time`."""
        pause = Event("pause", self._since, time, 0, at_least=not (self._after_beat and at_beat))
        shortest = PAUSE_SECONDS if self._after_beat else ASYSTOLE_SECONDS
        return [pause] if pause.seconds >= shortest else []

    def take(self, start: float, stop: float, is_beat: bool) -> list[Event]:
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
    def ongoing(self) -> Event | None:
        """The event that the latest beats form, which further beats may yet extend."""
        if self._count >= PATTERN_BEATS:
            pattern = PATTERNS[self._spacing]
        elif self._count == 2 and self._spacing == 0:
            pattern = "couplet"
        else:
            return None
        return Event(f"{CLASSES[self._class]} {pattern}", self._first, self._last, self._count)

    def beat(self, time: float, beat_class: int) -> list[Event]:
        """Take the next beat. `beat_class` is an index into CLASSES."""
        if time < self._readable_from or (self._recent and time <= self._recent[-1]):
            return []
        events = []
        if self._recent and time - self._recent[-1] >= PAUSE_SECONDS:
            events = self.finish()
        self._recent.append(time)

        if beat_class == N:
            self._normals += 1
            if self._count > 1 and self._normals > self._spacing:
                events += self._restart_at_last()
            return events
        if not self._count or beat_class != self._class or self._normals >= len(PATTERNS):
            events += self.finish()
            self._class, self._first = beat_class, time
        elif self._count > 1 and self._normals != self._spacing:
            events += self._restart_at_last()
        self._count += beat_class in (S, V)
        self._spacing, self._normals, self._last = self._normals, 0, time
        return events

    def unreadable(self, stretch: Stretch) -> list[Event]:
        """Take a stretch, or a part of one, before the beats that follow its start."""
        self._readable_from = max(self._readable_from, stretch.stop)
        self._recent.clear()
        return self.finish()

    def finish(self) -> list[Event]:
        """End the event under way. Call this after the last beat."""
        event, self._count = self.ongoing, 0
        return [event] if event else []

    def _restart_at_last(self) -> list[Event]:
        """The last beat of one pattern may be the first of another."""
        events = self.finish()
        self._first, self._count = self._last, 1
        return events


def find_events(beats: Beats, unreadable: Iterable[Stretch], seconds: float) -> list[Event]:
    """Return all events of a recording that lasts `seconds`, in order of time."""
    patterns, pauses, events = PatternFinder(), PauseFinder(), []
    each_beat = zip(beats.times.tolist(), beats.classes.tolist(), strict=True)
    for news in merge(unreadable, each_beat, key=lambda each: each[0]):
        if isinstance(news, Stretch):
            events += patterns.unreadable(news) + pauses.take(news.start, news.stop, is_beat=False)
        else:
            events += patterns.beat(*news) + pauses.take(news[0], news[0], is_beat=True)
    return events + patterns.finish() + pauses.until(seconds)
