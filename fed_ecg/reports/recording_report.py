"""One page about one recording. Its size hardly grows with the recording's length."""

from collections import Counter

import numpy as np
from markupsafe import Markup

from fed_ecg.analysis import trends
from fed_ecg.analysis.events import KINDS, PAUSE_SECONDS, RATE_INTERVALS, Event
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import readable_intervals
from fed_ecg.recordings.recording import CLASSES, Floats, S, V
from fed_ecg.reports import charts
from fed_ecg.reports.page import clock, duration, render
from fed_ecg.reports.strips import WHOLE_UP_TO, describe, longest, main_strips

CLASS_NAMES = ("Normal", "Supraventricular", "Ventricular", "Fusion", "Paced or unknown")
HOUR = 3600
ROUND_PERIODS = (
    1,
    2,
    5,
    10,
    30,
    60,
    120,
    300,
    600,
    1800,
    *(HOUR * h for h in (1, 2, 6, 12, 24, 48)),
)
RATE_POINTS = 500
LISTED = 100  # events and unreadable stretches
OVERLAID = 40  # beats of each class
WAVE = np.arange(round(-0.3 * RATE), round(0.5 * RATE))  # samples around a beat


def recording_report(analysis: Analysis) -> str:
    """Return a self-contained HTML page."""
    beats, unreadable, events = analysis.beats, analysis.unreadable, analysis.events
    by_kind = {kind: [event for event in events if event.kind == kind] for kind in KINDS}
    whole, hours = _trend(analysis, analysis.seconds + 1), _trend(analysis, HOUR)
    rates = trends.momentary_rates(beats, unreadable)
    lost: dict[str, float] = {}
    for start, stop, reason in unreadable:
        lost[reason] = lost.get(reason, 0) + stop - start
    return render(
        "recording.html",
        analysis=analysis,
        whole=whole,
        extremes=(np.nanmin(rates), np.nanmax(rates)) if np.isfinite(rates).any() else None,
        classes=list(zip(CLASSES, CLASS_NAMES, _overlays(analysis), strict=True)),
        colours=charts.CLASS_COLOURS,
        rate_chart=_rate_chart(analysis),
        burden_chart=_burden_chart(analysis),
        hours=hours,
        hourly_events=Counter((int(e.start // HOUR), e.kind.split()[-1]) for e in events),
        events=by_kind,
        listed_events=_most_notable(by_kind),
        listed_stretches=sorted(sorted(unreadable, key=lambda s: s.start - s.stop)[:LISTED]),
        lost=lost,
        strips=main_strips(analysis, events, rates),
        whole_shown=analysis.seconds <= WHOLE_UP_TO,
        describe=describe,
        longest=longest,
        pause_seconds=PAUSE_SECONDS,
        rate_intervals=RATE_INTERVALS,
    )


def _trend(analysis: Analysis, period: float) -> trends.Trend:
    return trends.trend(analysis.beats, analysis.unreadable, analysis.seconds, period)


def _round_period(at_least: float) -> int:
    return next((period for period in ROUND_PERIODS if period >= at_least), ROUND_PERIODS[-1])


def _rate_chart(analysis: Analysis) -> Markup:
    seconds = analysis.seconds
    period = _round_period(seconds / RATE_POINTS)
    trend = _trend(analysis, period)
    if period == 1:
        name, times = "Beat to beat", analysis.beats.times
        rates: Floats = 60 / readable_intervals(analysis.beats.times, analysis.unreadable)
        spans = [(stretch.start, stretch.stop) for stretch in analysis.unreadable]
    else:
        name, times = f"Mean over {duration(period)}", (trend.edges[:-1] + trend.edges[1:]) / 2
        rates = trend.heart_rate
        mostly_lost = np.flatnonzero(trend.unreadable >= np.diff(trend.edges) / 2)
        spans = [(trend.edges[index], trend.edges[index + 1]) for index in mostly_lost]
    ticks = np.arange(0, seconds + 0.5, _round_period(seconds / 12))
    return charts.line_chart(
        {name: (np.append(times, seconds), np.append(rates, np.nan))},
        "Time from the start (h:mm:ss)",
        "Beats a minute",
        shaded={"Unreadable": spans} if spans else None,
        x_ticks=[(tick, clock(tick)) for tick in ticks],
    )


def _burden_chart(analysis: Analysis) -> Markup:
    period = min(HOUR, _round_period(max(10, analysis.seconds / 36)))
    trend = _trend(analysis, period)
    starts, burden = trend.edges[:-1], trend.burden
    if len(starts) > 1 and analysis.seconds - starts[-1] < period / 4:  # too few beats for a bar
        starts, burden = starts[:-1], burden[:-1]
    return charts.bar_chart(
        [f"{start // HOUR:.0f}" if period == HOUR else clock(start) for start in starts],
        {"S": burden[:, S], "V": burden[:, V]},
        "Hour from the start" if period == HOUR else f"Periods of {duration(period)}",
        "Per cent of beats",
        height=220,
    )


def _overlays(analysis: Analysis) -> list[Markup | None]:
    """Overlay beats of each class from all over the recording, all on one scale."""
    peaks = np.rint(analysis.beats.times * RATE).astype(int)
    waves = []
    for index in range(len(CLASSES)):
        members = peaks[analysis.beats.classes == index]
        chosen = members[np.linspace(0, len(members) - 1, min(OVERLAID, len(members))).astype(int)]
        waves.append(
            analysis.signal[np.clip(chosen[:, None] + WAVE, 0, len(analysis.signal) - 1), 0]
        )
    low = min((np.quantile(w.min(axis=1), 0.1) for w in waves if len(w)), default=0)
    high = max((np.quantile(w.max(axis=1), 0.9) for w in waves if len(w)), default=0)
    return [
        charts.overlay(wave, colour, (low, high)) if len(wave) else None
        for wave, colour in zip(waves, charts.CLASS_COLOURS.values(), strict=True)
    ]


def _most_notable(by_kind: dict[str, list[Event]]) -> list[Event]:
    """Return up to LISTED events in order of time, the longest of each kind before any other."""
    ranked = [
        (rank, event)
        for events in by_kind.values()
        for rank, event in enumerate(sorted(events, key=lambda e: (-e.beats, -e.seconds))[:LISTED])
    ]
    return sorted((event for _, event in sorted(ranked)[:LISTED]), key=lambda e: e.start)
