"""From an analysis to its summary."""

from collections.abc import Mapping
from heapq import nsmallest

import numpy as np

from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.summary import excerpts, rhythms
from fed_ecg.summary.summary import RatedEpisode, Summary, UnreadableTime
from fed_ecg.summary.trends import HOUR, Trends

LISTED = 100  # episodes, and unreadable stretches
DRAWN = 12  # episodes, each in one strip or two

Ranked = Mapping[str, list[RatedEpisode]]  # by rhythm, the episodes that matter most first


def summarize(analysis: Analysis) -> Summary:
    """Work out every figure that is reported of a recording, and choose what to show of it."""
    seconds, unreadable = analysis.seconds, analysis.unreadable
    trends = Trends(analysis.beats, unreadable, seconds, analysis.named)
    whole = trends.periods(seconds + 1, analysis.episodes)[0]
    episodes = rhythms.with_rates(analysis.episodes, analysis.beats.times, trends.intervals)
    groups = rhythms.by_rhythm(episodes)
    totals = {r: rhythms.total(found, unreadable, whole.readable_s) for r, found in groups.items()}
    ranked = {r: rhythms.foremost(found, totals[r], LISTED) for r, found in groups.items()}
    rates = trends.momentary_rates()
    has_rates, is_short = np.isfinite(rates).any(), seconds <= excerpts.WHOLE_UP_TO
    drawn = [] if is_short else _drawn_episodes(ranked)
    return Summary(
        name=analysis.name,
        start=analysis.start.isoformat() if analysis.start else None,
        finding=analysis.finding,
        seconds=seconds,
        fs=float(analysis.fs),
        leads=list(analysis.leads),
        model_name=analysis.model_name,
        reviewed_beats=0 if analysis.reviewed is None else int(analysis.reviewed.sum()),
        whole=whole,
        hours=trends.periods(HOUR, analysis.episodes),
        rate_range=(float(np.nanmin(rates)), float(np.nanmax(rates))) if has_rates else None,
        rate_trend=trends.heart_rate(),
        burden_trend=trends.burden(),
        episodes=episodes,
        main_episodes=_listed_episodes(ranked),
        rhythms=totals,
        timeline=rhythms.timeline(groups, unreadable, seconds),
        unreadable=_unreadable_time(unreadable),
        shown_whole=is_short,
        episode_excerpts=[excerpts.onset_and_end(analysis, episode) for episode in drawn],
        excerpts=(
            excerpts.whole_excerpts(analysis)
            if is_short
            else excerpts.main_excerpts(analysis, totals, rates, drawn)
        ),
        waves=excerpts.class_waves(analysis),
    )


def _listed_episodes(ranked: Ranked) -> list[RatedEpisode]:
    """Choose the first of each rhythm before the second of any."""
    turns = [turn for found in ranked.values() for turn in enumerate(found)]
    chosen = nsmallest(LISTED, turns, lambda turn: turn[0])
    return sorted((episode for _, episode in chosen), key=lambda episode: episode.start_s)


def _drawn_episodes(ranked: Ranked) -> list[RatedEpisode]:
    """Choose the first of each main rhythm, and then more from the most dangerous down."""
    in_order = [episode for rhythm in rhythms.MAIN_RHYTHMS for episode in ranked[rhythm]]
    chosen = nsmallest(DRAWN, in_order, lambda episode: episode is not ranked[episode.rhythm][0])
    return [episode for episode in in_order if episode in chosen]


def _unreadable_time(stretches: list[Stretch]) -> UnreadableTime:
    seconds: dict[str, float] = {}
    for start, stop, reason in stretches:
        seconds[reason] = seconds.get(reason, 0) + stop - start
    longest = nsmallest(LISTED, stretches, lambda stretch: stretch.start - stretch.stop)
    return UnreadableTime(stretches, sorted(longest), seconds)
