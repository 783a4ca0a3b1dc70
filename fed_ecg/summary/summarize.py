"""From an analysis to its summary."""

from heapq import nsmallest

import numpy as np

from fed_ecg.analysis.episodes import RHYTHMS, Episodes
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.summary.excerpts import WHOLE_UP_TO, class_waves, main_excerpts, whole_excerpts
from fed_ecg.summary.summary import RhythmTotal, Summary, UnreadableTime
from fed_ecg.summary.trends import HOUR, Trends

LISTED = 100  # episodes, and unreadable stretches


def summarize(analysis: Analysis) -> Summary:
    """Work out every figure that is reported of a recording, and choose what to show of it."""
    episodes, seconds = analysis.episodes, analysis.seconds
    by_rhythm = {rhythm: [e for e in episodes if e.rhythm == rhythm] for rhythm in RHYTHMS}
    rhythms = {rhythm: _total(found) for rhythm, found in by_rhythm.items()}
    trends = Trends(analysis.beats, analysis.unreadable, seconds)
    rates = trends.momentary_rates()
    has_rates, is_short = np.isfinite(rates).any(), seconds <= WHOLE_UP_TO
    return Summary(
        name=analysis.name,
        seconds=seconds,
        fs=float(analysis.fs),
        leads=list(analysis.leads),
        model_name=analysis.model_name,
        reviewed_beats=0 if analysis.reviewed is None else int(analysis.reviewed.sum()),
        whole=trends.periods(seconds + 1, episodes)[0],
        hours=trends.periods(HOUR, episodes),
        rate_range=(float(np.nanmin(rates)), float(np.nanmax(rates))) if has_rates else None,
        rate_trend=trends.heart_rate(),
        burden_trend=trends.burden(),
        episodes=episodes,
        main_episodes=_main_episodes(by_rhythm),
        rhythms=rhythms,
        unreadable=_unreadable_time(analysis.unreadable),
        shown_whole=is_short,
        excerpts=whole_excerpts(analysis) if is_short else main_excerpts(analysis, rhythms, rates),
        waves=class_waves(analysis),
    )


def _total(episodes: Episodes) -> RhythmTotal:
    """The longest is the longest pause, or has the most beats and is the fastest of those."""
    longest = max(
        episodes, key=lambda e: (e.beats, -e.seconds if e.beats else e.seconds), default=None
    )
    return RhythmTotal(len(episodes), sum(episode.seconds for episode in episodes), longest)


def _main_episodes(by_rhythm: dict[str, Episodes]) -> Episodes:
    """Choose the longest of each rhythm before the second longest of any."""
    ranked = [
        (rank, rhythm, episode)
        for rhythm, found in by_rhythm.items()
        for rank, episode in enumerate(nsmallest(LISTED, found, lambda e: (-e.beats, -e.seconds)))
    ]
    return sorted((episode for *_, episode in sorted(ranked)[:LISTED]), key=lambda e: e.start_s)


def _unreadable_time(stretches: list[Stretch]) -> UnreadableTime:
    seconds: dict[str, float] = {}
    for start, stop, reason in stretches:
        seconds[reason] = seconds.get(reason, 0) + stop - start
    longest = nsmallest(LISTED, stretches, lambda stretch: stretch.start - stretch.stop)
    return UnreadableTime(stretches, sorted(longest), seconds)
