"""The figures of each rhythm, and which of its episodes matter most."""

from collections.abc import Mapping, Sequence
from heapq import nsmallest
from operator import attrgetter

import numpy as np

from fed_ecg.analysis.episodes import BRADYCARDIA, DANGEROUS, RHYTHMS, TACHYCARDIA, Episode
from fed_ecg.analysis.patterns import typical_interval
from fed_ecg.beats.detection.quality import Stretch, unreadable_before
from fed_ecg.recordings.recording import Floats
from fed_ecg.summary.summary import RatedEpisode, RhythmTotal, Span

MAIN_RHYTHMS = (*DANGEROUS, "AF", "SVT", "paced")  # the rest are pauses and patterns of beats
BEATLESS = ("VF", "asystole", "pause")
TIMELINE_STEPS = 400  # a gap shorter than one of these would not show

ByRhythm = Mapping[str, Sequence[RatedEpisode]]


def with_rates(episodes: Sequence[Episode], times: Floats, intervals: Floats) -> list[RatedEpisode]:
    """Add heart rates. `intervals` end at the beats' `times`, and are NaN where unknown."""
    firsts = np.searchsorted(times, [episode.start_s for episode in episodes]).tolist()
    stops = np.searchsorted(times, [episode.stop_s for episode in episodes], "right").tolist()
    return [
        RatedEpisode(
            *(e.rhythm, float(e.start_s), float(e.stop_s), int(e.beats), e.at_least),
            heart_rate=_rate(e.rhythm, intervals[first + 1 : stop]),
        )
        for e, first, stop in zip(episodes, firsts, stops, strict=True)
    ]


def by_rhythm(episodes: Sequence[RatedEpisode]) -> ByRhythm:
    """Group episodes under every rhythm, the most dangerous first."""
    return {rhythm: [e for e in episodes if e.rhythm == rhythm] for rhythm in RHYTHMS}


def total(
    episodes: Sequence[RatedEpisode], unreadable: Sequence[Stretch], readable_s: float
) -> RhythmTotal:
    """Sum up one rhythm. AF may go on through unreadable time, which is no part of its burden."""
    bounds = np.reshape([(e.start_s, e.stop_s) for e in episodes], (-1, 2))
    seconds = float(np.diff(bounds - unreadable_before(bounds, unreadable)).sum())
    by_rate = sorted((e for e in episodes if e.heart_rate), key=attrgetter("heart_rate"))
    return RhythmTotal(
        episodes=len(episodes),
        seconds=seconds,
        burden=100 * seconds / readable_s if readable_s > 0 else None,
        longest=min(episodes, key=_longest_first, default=None),
        fastest=by_rate[-1] if by_rate else None,
        slowest=by_rate[0] if by_rate else None,
    )


def foremost(
    episodes: Sequence[RatedEpisode], of_all: RhythmTotal, count: int
) -> list[RatedEpisode]:
    """Return a rhythm's longest episode, then that of the most extreme rate, then the next longest."""
    longest = nsmallest(count, episodes, _longest_first)
    extreme = [of_all.most_extreme] if of_all.most_extreme else []
    return list(dict.fromkeys(longest[:1] + extreme + longest))[:count]


def timeline(
    episodes: ByRhythm, unreadable: Sequence[Stretch], seconds: float
) -> dict[str, list[Span]]:
    """Return when each main rhythm, a pause or "unreadable" occurs, in a bounded number of spans."""
    spans = {
        rhythm: [(e.start_s, e.stop_s) for e in found]
        for rhythm, found in episodes.items()
        if rhythm in (*MAIN_RHYTHMS, "pause")
    } | {"unreadable": [stretch[:2] for stretch in unreadable]}
    return {name: _bridged(each, seconds / TIMELINE_STEPS) for name, each in spans.items() if each}


def _rate(rhythm: str, intervals: Floats) -> float | None:
    known = intervals[np.isfinite(intervals)]
    if rhythm in BEATLESS or not len(known):
        return None
    if rhythm in (BRADYCARDIA, TACHYCARDIA):  # as their rule measures it
        return 60 / typical_interval(known.tolist())
    return 60 * len(known) / float(known.sum())


def _longest_first(episode: Episode) -> tuple[float, float]:
    """A pattern's length is its beats, and of equal ones the fastest comes first."""
    if episode.rhythm in MAIN_RHYTHMS or not episode.beats:
        return -episode.seconds, 0
    return -episode.beats, episode.seconds


def _bridged(spans: list[Span], gap: float) -> list[Span]:
    bridged = spans[:1]
    for start, stop in spans[1:]:
        if start - bridged[-1][1] < gap:
            start = bridged.pop()[0]
        bridged.append((start, stop))
    return bridged
