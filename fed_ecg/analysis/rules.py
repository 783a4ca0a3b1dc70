"""All episodes of a whole recording, by the rules that a live stream follows too."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np

from fed_ecg.analysis.episodes import Episode, Episodes
from fed_ecg.analysis.patterns import PatternFinder
from fed_ecg.analysis.pauses import PauseFinder
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.recordings.recording import Beats, Floats

BY_START = attrgetter("start_s")


def find_episodes(
    beats: Beats, unreadable: Iterable[Stretch], seconds: float, named: Sequence[Episode] = ()
) -> Episodes:
    """Return the `named` episodes and those that rules find in the beats, in order of start."""
    patterns, pauses, found = PatternFinder(), PauseFinder(), list(named)

    def take(part: Beats) -> None:
        for time, beat_class in zip(map(float, part.times), map(int, part.classes), strict=True):
            found.extend(patterns.beat(time, beat_class) + pauses.take(time, time, is_beat=True))

    taken = 0
    for start, stop in interruptions(unreadable, named):
        before = int(np.searchsorted(beats.times, start))
        take(beats[taken:before])
        found += patterns.interrupt(stop) + pauses.take(start, stop, is_beat=False)
        taken = before
    take(beats[taken:])
    found += patterns.finish() + pauses.until(seconds)

    tachycardias = _joined([e for e in found if e.rhythm == "VT"], beats.times)
    return sorted(tachycardias + [e for e in found if e.rhythm != "VT"], key=BY_START)


def interruptions(
    unreadable: Iterable[Stretch], episodes: Iterable[Episode]
) -> list[tuple[float, float]]:
    """Return the start and stop of all that no pattern, pause or interval spans, ascending."""
    fibrillation = [(e.start_s, e.stop_s) for e in episodes if e.rhythm == "VF"]
    return sorted([stretch[:2] for stretch in unreadable] + fibrillation)


def _joined(episodes: Episodes, times: Floats) -> Episodes:
    """Make one of episodes that overlap or touch, and count its beats anew."""
    joined: Episodes = []
    for episode in sorted(episodes, key=BY_START):
        if joined and episode.start_s <= joined[-1].stop_s:
            earlier = joined.pop()
            start, stop = earlier.start_s, max(earlier.stop_s, episode.stop_s)
            count = times.searchsorted(stop, "right") - times.searchsorted(start)
            episode = Episode(episode.rhythm, start, stop, int(count))
        joined.append(episode)
    return joined
