"""One page that draws a recording's summary. Its size hardly grows with the recording's length."""

import numpy as np
from markupsafe import Markup

from fed_ecg.analysis.patterns import RATE_INTERVALS
from fed_ecg.analysis.pauses import PAUSE_SECONDS
from fed_ecg.beats.cleaning import RATE
from fed_ecg.recordings.recording import CLASSES, Floats
from fed_ecg.reports import charts
from fed_ecg.reports.page import render
from fed_ecg.summary.summary import BurdenTrend, Excerpt, RateTrend, Span, Summary
from fed_ecg.summary.trends import HOUR, round_period
from fed_ecg.summary.wording import clock, duration

CLASS_NAMES = ("Normal", "Supraventricular", "Ventricular", "Fusion", "Paced or unknown")
MUCH_UNREADABLE = 25  # per cent
TIME_TICKS = 12  # at most
PIXELS = 100  # a second of a strip; the grid's large squares are 0.2 s wide
LEAD_HEIGHT, LABEL_HEIGHT = 120, 20
MARK_MARGIN = 0.15  # seconds, so that a mark takes in its beats' letters


def recording_report(summary: Summary) -> str:
    """Return a self-contained HTML page."""
    return render(
        "recording.html",
        summary=summary,
        rate_chart=_rate_chart(summary.rate_trend, summary.seconds),
        burden_chart=_burden_chart(summary.burden_trend),
        overlays=_overlays(summary.waves),
        strips=[(excerpt, _strip(excerpt, summary.leads)) for excerpt in summary.excerpts],
        class_names=dict(zip(CLASSES, CLASS_NAMES, strict=True)),
        colours=charts.CLASS_COLOURS,
        much_unreadable=MUCH_UNREADABLE,
        pause_seconds=PAUSE_SECONDS,
        rate_intervals=RATE_INTERVALS,
    )


def _rate_chart(trend: RateTrend, seconds: float) -> Markup:
    name = f"Mean over {duration(trend.period_s)}" if trend.period_s else "Beat to beat"
    ticks = np.arange(0, seconds + 0.5, round_period(seconds / TIME_TICKS))
    return charts.line_chart(
        # A last point without a rate stretches the axis to the recording's end.
        {name: ([*trend.times_s, seconds], np.array([*trend.rates, None], float))},
        "Time from the start (h:mm:ss)",
        "Beats a minute",
        shaded={"Unreadable": trend.unreadable} if trend.unreadable else None,
        x_ticks=[(tick, clock(tick)) for tick in ticks],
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
        name: charts.overlay(beats, charts.CLASS_COLOURS[name], (low, high))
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
    picture = render(
        "strip.html",
        width=seconds * PIXELS,
        top=LABEL_HEIGHT,
        height=len(leads) * LEAD_HEIGHT,
        label=f"ECG from {clock(start)}",
        leads=leads,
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
