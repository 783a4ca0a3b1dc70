"""What a live monitor says: each beat, and each episode both while it lasts and when it ends."""

import json
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from fed_ecg.analysis.episodes import PATTERN_BEATS, Episode, Episodes, PatternFinder, PauseFinder
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.recordings.recording import CLASSES, Floats

REPEAT_SECONDS = 1.9  # by which a lasting episode has grown when it is reported again


class BeatUpdate(NamedTuple):
    """A beat, which a `Monitor` reports once, at most 3 s of signal after its R peak.

    Attributes
    ----------
    time_s : float
        Seconds from the first sample.
    beat_class : str
        "N", "S", "V", "F" or "Q". The command's JSON calls it `class`.
    confidence : float
        The model's probability of that class, from 0 to 1.
    heart_rate : float or None
        Beats a minute over the last 8 intervals at most. None for the first beat, and for the
        first after unreadable time.
    """

    time_s: float
    beat_class: str
    confidence: float
    heart_rate: float | None


class EventUpdate(NamedTuple):
    """News of an episode or an unreadable stretch. `event` and `start_s` together identify it.

    Attributes
    ----------
    event : str
        "unreadable", or the episode's rhythm: "pause", or "S" or "V" with "couplet", "run",
        "bigeminy" or "trigeminy", as in "V run".
    start_s, stop_s : float
        Seconds from the first sample. While it lasts, `stop_s` is how far it has got.
    ongoing : bool
        True when it is first recognised and for about every 2 s that it grows. False once, when
        it has ended. A couplet is reported only then.
    beats : int
        The number of ectopic beats in it.
    reason : str or None
        Why a stretch is unreadable: "flat", "missing", "clipped" or "noisy". None for an episode.
    at_least : bool
        Whether it is a pause that goes on, or that unreadable time or an end of the stream cut short.
    """

    event: str
    start_s: float
    stop_s: float
    ongoing: bool
    beats: int = 0
    reason: str | None = None
    at_least: bool = False


Update = BeatUpdate | EventUpdate


def json_line(update: Update) -> str:
    fields = {
        name.removeprefix("beat_"): round(value, 3) if isinstance(value, float) else value
        for name, value in update._asdict().items()
    }
    return json.dumps(fields, allow_nan=False)


class Reporter:
    """Hears of beats twice: when they are found, and later when they have a class."""

    def __init__(self) -> None:
        self._patterns, self._pauses = PatternFinder(), PauseFinder()
        self._queued: deque[Stretch] = deque()  # until the beats before them have their classes
        self._unclassified: deque[float] = deque()
        self._unreadable: Stretch | None = None  # the one under way
        self._now = 0.0
        self._announced: dict[tuple[str, float], float] = {}  # the latest stop_s of what is open

    def found(self, times: Floats, unreadable: Sequence[Stretch]) -> list[Update]:
        """Take the detector's news, and return the pauses and unreadable stretches that it ends."""
        updates: list[Update] = []
        news = [*((time, time, None) for time in times.tolist()), *unreadable]
        for start, stop, reason in sorted(news, key=lambda each: each[:2]):
            updates += map(_update, self._pauses.take(start, stop, is_beat=reason is None))
            if self._unreadable and self._unreadable[1:] == (start, reason):
                self._unreadable = self._unreadable._replace(stop=stop)
            else:
                updates += self._end_unreadable()
                self._unreadable = Stretch(start, stop, reason) if reason else None
        self._queued += unreadable
        self._unclassified += times.tolist()
        return updates

    def beat(self, time: float, beat_class: int, confidence: float) -> list[Update]:
        """Take the class of the next beat."""
        ended = self._pass_unreadable()
        self._unclassified.popleft()
        ended += self._patterns.beat(time, beat_class)
        beat = BeatUpdate(time, CLASSES[beat_class], confidence, self._patterns.heart_rate)
        return [*map(_update, ended), beat]

    def lasting(self, now: float) -> list[Update]:
        """Return the news of open episodes, when all is known up to `now` seconds."""
        self._now = now
        updates: list[Update] = [*map(_update, self._pass_unreadable())]
        if self._unreadable and self._unreadable.stop < now - 0.01:
            updates += self._end_unreadable()
        lasting = []
        for pause in self._pauses.until(now):  # by now the beat before it has its class
            updates += map(_update, self._patterns.finish())
            lasting.append(_update(pause, ongoing=True))
        if (pattern := self._patterns.ongoing) and pattern.beats >= PATTERN_BEATS:
            lasting.append(_update(pattern, ongoing=True))
        if self._unreadable:
            lasting.append(_unreadable_update(self._unreadable, ongoing=True))

        before, self._announced = self._announced, {}
        for update in lasting:
            self._announced[update[:2]] = before.get(update[:2], -REPEAT_SECONDS)
            if update.stop_s >= self._announced[update[:2]] + REPEAT_SECONDS:
                self._announced[update[:2]] = update.stop_s
                updates.append(update)
        return updates

    def finish(self) -> list[Update]:
        """End all that is open."""
        ended = self._patterns.finish() + self._pauses.until(self._now)
        return [*map(_update, ended), *self._end_unreadable()]

    def _end_unreadable(self) -> list[Update]:
        stretch, self._unreadable = self._unreadable, None
        return [_unreadable_update(stretch)] if stretch else []

    def _pass_unreadable(self) -> Episodes:
        """Tell the pattern finder of the stretches before the first beat that has no class yet."""
        ended = []
        while self._queued and not (
            self._unclassified and self._unclassified[0] < self._queued[0].start
        ):
            ended += self._patterns.unreadable(self._queued.popleft())
        return ended


def _update(episode: Episode, ongoing: bool = False) -> EventUpdate:
    return EventUpdate(
        episode.rhythm,
        episode.start_s,
        episode.stop_s,
        ongoing,
        episode.beats,
        None,
        episode.at_least,
    )


def _unreadable_update(stretch: Stretch, ongoing: bool = False) -> EventUpdate:
    return EventUpdate("unreadable", stretch.start, stretch.stop, ongoing, reason=stretch.reason)
