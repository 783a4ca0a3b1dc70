"""One page that draws a recording's summary. Its size hardly grows with the recording's length."""

from functools import partial

import numpy as np
from markupsafe import Markup

from fed_ecg.analysis.episodes import BRADYCARDIA, DANGEROUS, TACHYCARDIA
from fed_ecg.analysis.patterns import RATE_INTERVALS
from fed_ecg.analysis.pauses import PAUSE_SECONDS
from fed_ecg.beats.cleaning import RATE
from fed_ecg.recordings.recording import CLASSES, Floats
from fed_ecg.reports import charts
from fed_ecg.reports.page import render
from fed_ecg.summary.rhythms import MAIN_RHYTHMS
from fed_ecg.summary.summary import BurdenTrend, Excerpt, RateTrend, Span, Summary
from fed_ecg.summary.trends import HOUR, round_period
from fed_ecg.summary.wording import (
    amount,
    clock,
    duration,
    found_rhythms,
    full_name,
    shows_no_heart,
)

CLASS_NAMES = ("Normal", "Supraventricular", "Ventricular", "Fusion", "Paced or unknown")
FINDINGS = {
    "normal": "Normal rhythm",
    "AF": full_name("AF"),
    "other": "Other rhythm",
    "noisy": "Too noisy to tell",
}
LANES = {  # of the timeline: a short label, and a colour that bears white letters
    "VF": ("VF", "#7a0c22"),
    "asystole": ("Asystole", "#1c2530"),
    "VT": ("VT", "#c9243f"),
    BRADYCARDIA: ("Slow", "#1f63b0"),
    TACHYCARDIA: ("Fast", "#b0308f"),
    "AF": ("AF", "#6b45b8"),
    "SVT": ("SVT", "#a85f00"),
    "pause": ("Pause", "#5b6775"),
    "paced": ("Paced", "#0f766c"),
    "unreadable": ("Unread", charts.SHADE),
}
TIME_AXIS = "Time from the start (h:mm:ss)"
MUCH_UNREADABLE = 25  # per cent
TIME_TICKS = 12  # at most
PIXELS = 100  # a second of a strip; the grid's large squares are 0.2 s wide
LEAD_HEIGHT, LABEL_HEIGHT, BAND_HEIGHT = 120, 20, 18
MARK_MARGIN = 0.15  # seconds, so that a mark takes in its beats' letters


def recording_report(summary: Summary) -> str:
    """Return a self-contained HTML page."""
    return render(
        "recording.html",
        summary=summary,
        finding=FINDINGS[summary.finding],
        found={
            rhythm: amount(rhythm, summary.rhythms[rhythm]) for rhythm in found_rhythms(summary)
        },
        no_heart=shows_no_heart(summary),
        main_rhythms=MAIN_RHYTHMS,
        dangerous=DANGEROUS,
        timeline=_timeline(summary.timeline, summary.seconds),
        rate_chart=_rate_chart(summary.rate_trend, summary.seconds),
        burden_chart=_burden_chart(summary.burden_trend),
        overlays=_overlays(summary.waves),
        strip=partial(_strip, lead_names=summary.leads),
        class_names=dict(zip(CLASSES, CLASS_NAMES, strict=True)),
        colours=charts.CLASS_COLOURS,
        much_unreadable=MUCH_UNREADABLE,
        pause_seconds=PAUSE_SECONDS,
        rate_intervals=RATE_INTERVALS,
    )


def _timeline(spans: dict[str, list[Span]], seconds: float) -> Markup | None:
    if not spans:
        return None
    lanes = {LANES[name][0]: each for name, each in spans.items()}
    legend = {full_name(name): LANES[name][1] for name in spans}
    return charts.lane_chart(lanes, legend, TIME_AXIS, _time_ticks(seconds), seconds)


def _time_ticks(seconds: float) -> charts.Ticks:
    ticks = np.arange(0, seconds + 0.5, round_period(seconds / TIME_TICKS))
    return [(tick, clock(tick)) for tick in ticks]


def _rate_chart(trend: RateTrend, seconds: float) -> Markup:
    name = f"Mean over {duration(trend.period_s)}" if trend.period_s else "Beat to beat"
    return charts.line_chart(
        # A last point without a rate stretches the axis to the recording's end.
        {name: ([*trend.times_s, seconds], np.array([*trend.rates, None], float))},
        TIME_AXIS,
        "Beats a minute",
        shaded={"Unreadable": trend.unreadable} if trend.unreadable else None,
        x_ticks=_time_ticks(seconds),
    )


def _burden_chart(trend: BurdenTrend) -> Markup:
    is_hourly = trend.period_s == HOUR
    return charts.bar_chart(
        [f"{start // HOUR:.0f}" if is_hourly else clock(start) for start in trend.starts_s],
        {name: np.array(shares, float) for name, shares in trend.burden.items()},
        "Hour from the start" if is_hourly else f"Periods of {duration(trend.period_s)}",
        "Per cent of beats",
        height=220,
    )


def _overlays(waves: dict[str, list[list[float]]]) -> dict[str, Markup]:
    """Overlay the beats of each class, all on one scale that a few outliers cannot set."""
    arrays = {name: np.array(beats, np.float32) for name, beats in waves.items()}
    low = min((np.quantile(beats.min(axis=1), 0.1) for beats in arrays.values()), default=0)
    high = max((np.quantile(beats.max(axis=1), 0.9) for beats in arrays.values()), default=0)
    return {
        name: charts.overlay(beats, charts.CLASS_COLOURS[name], (float(low), float(high)))
        for name, beats in arrays.items()
    }


def _strip(excerpt: Excerpt, lead_names: list[str]) -> Markup:
    """Draw an excerpt on the usual grid."""
    start, seconds = excerpt.start_s, round(excerpt.stop_s - excerpt.start_s)

    def place(time: float) -> float:
        return round(float(min(max(time - start, 0), seconds)) * PIXELS, 1)

    leads = []
    for index, (name, samples) in enumerate(zip(lead_names, excerpt.samples, strict=True)):
        top = LABEL_HEIGHT + index * LEAD_HEIGHT
        xs = np.arange(len(samples)) / RATE * PIXELS
        ys = top + _fit(np.array(samples, float), excerpt.limits[index])
        leads.append((name, top, charts.trace(xs, ys, "#14181d", 1.1)))
    rows = sorted({name for name, *_ in excerpt.rhythms}, key=MAIN_RHYTHMS.index)
    bands = [
        (name, LANES[name][1], rows.index(name) * BAND_HEIGHT, place(first), place(last))
        for name, first, last in excerpt.rhythms
    ]
    picture = render(
        "strip.html",
        width=seconds * PIXELS,
        top=LABEL_HEIGHT,
        height=len(leads) * LEAD_HEIGHT,
        label=f"ECG from {clock(start)}",
        leads=leads,
        bands=bands,
        below=len(rows) * BAND_HEIGHT,
        beats=[(place(time), name) for time, name in excerpt.beats],
        colours=charts.CLASS_COLOURS,
        lost=[(place(s.start), place(s.stop), s.reason) for s in excerpt.unreadable],
        marked=[(place(a - MARK_MARGIN), place(b + MARK_MARGIN)) for a, b in excerpt.marked],
    )
    return Markup(picture)


def _fit(lead: Floats, limits: Span) -> Floats:
    """Return pixels from the lead's top, at which the limits fill most of its height."""
    low, high = limits
    offset = (lead - (low + high) / 2) / ((high - low) or 1)
    return LEAD_HEIGHT * np.clip(0.5 - 0.8 * offset, 0, 1)
