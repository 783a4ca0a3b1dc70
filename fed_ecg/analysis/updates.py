"""What a live monitor says: each beat, and each episode both while it lasts and when it ends."""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fed_ecg.analysis.episodes import Episode, Episodes
from fed_ecg.analysis.joining import Joiner
from fed_ecg.analysis.patterns import PatternFinder
from fed_ecg.analysis.pauses import PauseFinder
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
        first after unreadable time or VF.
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
        "unreadable", or the episode's rhythm: "VF", "asystole", "VT", "extreme bradycardia",
        "extreme tachycardia", "AF", "SVT", "pause", "paced", or "S" or "V" with "couplet", "run",
        "bigeminy" or "trigeminy", as in "V run".
    start_s, stop_s : float
        Seconds from the first sample. While it lasts, `stop_s` is how far it has got. A pause that
        turns out to be VF ends where that began, which may be before its last `stop_s`.
    ongoing : bool
        True when it is first recognised and for about every 2 s that it grows. False once, when
        it has ended. A couplet is reported only then.
    beats : int
        The number of its beats. In bigeminy and trigeminy only the ectopic ones count.
    reason : str or None
        Why a stretch is unreadable: "flat", "missing", "clipped" or "noisy". None for an episode.
    at_least : bool
        Whether it is a pause or asystole that goes on, or that unreadable time, VF or an end of
        the stream cut short.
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
    """Hears of beats twice: when they are found, and later when they have a class.

    Each step calls `found`, then `beat` for each new class, then `named`, and `lasting` last.
    """

    def __init__(self) -> None:
        self._patterns, self._pauses = PatternFinder(), PauseFinder()
        self._queued: deque[Stretch] = deque()  # until the beats before them have their classes
        self._unclassified: deque[float] = deque()
        self._unreadable: Stretch | None = None  # the one under way
        self._named: dict[str, Episode] = {}  # those under way, by rhythm
        self._vt = Joiner()
        self._ended_vt: Episodes = []  # parts that wait for the end of the step to be joined
        self._now = 0.0
        self._announced: dict[tuple[str, float], float] = {}  # the latest stop_s of what is open

    def found(self, times: Floats, unreadable: Sequence[Stretch]) -> list[Update]:
        """Take the detector's news, and return the pauses and unreadable stretches that it ends."""
        updates: list[Update] = []
        news = [*((time, time, None) for time in times.tolist()), *unreadable]
        for start, stop, reason in sorted(news, key=lambda each: each[:2]):
            pauses = self._pauses.take(start, stop, is_beat=reason is None)
            updates += self._ended([] if self._in_vf else pauses)
            if self._unreadable and self._unreadable[1:] == (start, reason):
                self._unreadable = self._unreadable._replace(stop=stop)
            else:
                updates += self._end_unreadable()
                self._unreadable = Stretch(start, stop, reason) if reason else None
        self._queued += unreadable
        self._unclassified += times.tolist()
        self._vt.found(times.tolist())
        return updates

    def beat(self, time: float, beat_class: int | None, confidence: float) -> list[Update]:
        """Take the class of the next beat, or None if it has turned out to be a wave of VF."""
        ended = self._pass_unreadable()
        self._unclassified.popleft()
        if beat_class is None:
            return self._ended(ended)
        if not self._in_vf:
            ended += self._patterns.beat(time, beat_class)
        beat = BeatUpdate(time, CLASSES[beat_class], confidence, self._patterns.heart_rate)
        return [*self._ended(ended), beat]

    def named(self, lasting: Sequence[Episode], ended: Sequence[Episode] = ()) -> list[Update]:
        """Take the network's episodes: all that are under way, and those that have just ended.

        They may start in the past. One keeps the start that it was first given, and if it is left
        out of both lists, it ends as it was last given.
        """
        before, updates = self._named, []

        def continued(episode: Episode) -> Episode:
            if known := before.pop(episode.rhythm, None):
                episode = replace(episode, start_s=known.start_s)
            if episode.rhythm == "VF":
                updates.extend(self._ended(self._fibrillate(episode, is_new=not known)))
            return episode

        over = [continued(episode) for episode in ended]
        self._named = {episode.rhythm: continued(episode) for episode in lasting}
        return updates + self._ended([*over, *before.values()])

    def lasting(self, now: float) -> list[Update]:
        """Return the news of open episodes, when all is known up to `now` seconds."""
        self._now = now
        updates = self._ended(self._pass_unreadable())
        if self._unreadable and self._unreadable.stop < now - 0.01:
            updates += self._end_unreadable()
        if pauses := self._open_pauses():  # by now the beat before them has its class
            updates += self._ended(self._patterns.pause(pauses[0].seconds))
        episodes = [*self._named.values(), *pauses, *self._patterns.ongoing]
        updates += self._join_vt([episode for episode in episodes if episode.rhythm == "VT"])
        episodes = self._vt.ongoing + [episode for episode in episodes if episode.rhythm != "VT"]
        lasting = [_update(episode, ongoing=True) for episode in episodes]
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
        updates = self._ended(self._patterns.finish() + self._open_pauses()) + self.named([])
        return updates + self._join_vt([]) + self._end_unreadable()

    @property
    def _in_vf(self) -> bool:
        return "VF" in self._named

    def _open_pauses(self) -> Episodes:
        return [] if self._in_vf else self._pauses.until(self._now)

    def _fibrillate(self, vf: Episode, is_new: bool) -> Episodes:
        """Return what VF ends. A pause may have been announced before VF was known: it is cut back."""
        pauses = self._pauses.until(max(self._now, vf.start_s)) if is_new else []
        stop = max([vf.stop_s, *(pause.start_s + 0.01 for pause in pauses)])  # none ends twice
        self._pauses.take(vf.start_s, stop, is_beat=False)
        cut = [replace(pause, stop_s=max(pause.start_s, vf.start_s)) for pause in pauses]
        return cut + self._patterns.interrupt(vf.stop_s)

    def _ended(self, episodes: Episodes) -> list[Update]:
        """Report ends. That of VT waits, since the rule or the network may go on with it."""
        self._ended_vt += [episode for episode in episodes if episode.rhythm == "VT"]
        return [_update(episode) for episode in episodes if episode.rhythm != "VT"]

    def _join_vt(self, lasting: Episodes) -> list[Update]:
        ended, self._ended_vt = self._ended_vt, []
        return [*map(_update, self._vt.take(lasting, ended))]

    def _end_unreadable(self) -> list[Update]:
        stretch, self._unreadable = self._unreadable, None
        return [_unreadable_update(stretch)] if stretch else []

    def _pass_unreadable(self) -> Episodes:
        """Tell the pattern finder of the stretches before the first beat that has no class yet."""
        ended = []
        while self._queued and not (
            self._unclassified and self._unclassified[0] < self._queued[0].start
        ):
            ended += self._patterns.interrupt(self._queued.popleft().stop)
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
