"""ECG strips on the usual grid, and the choice of those worth showing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from fed_ecg.analysis.events import KINDS, Event
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.cleaning import RATE
from fed_ecg.recordings.recording import CLASSES, F, Floats, Q, S, V
from fed_ecg.reports.charts import CLASS_COLOURS, trace
from fed_ecg.reports.page import clock, duration, render

SECONDS = 10
WHOLE_UP_TO = 62  # seconds; a watch's recording is shown in full
PIXELS = 100  # a second; the grid's large squares are 0.2 s wide
LEAD_HEIGHT, LABEL_HEIGHT = 120, 20


@dataclass(frozen=True)
class Strip:
    title: str
    start: float
    picture: Markup


def main_strips(analysis: Analysis, events: list[Event], rates: Floats) -> list[Strip]:
    """Show a short recording whole, and of a longer one the main example of each finding."""
    if analysis.seconds <= WHOLE_UP_TO:
        starts = np.arange(0, max(analysis.seconds - 0.2, 0.1), SECONDS)
        marked = [(event.start, event.stop) for event in events]
        return [_strip(analysis, "", start, marked) for start in starts]
    strips = []
    for title, start, stop in _findings(analysis, events, rates):
        first = max((start + stop - SECONDS) / 2, 0) if stop - start < SECONDS - 2 else start - 2
        first = np.clip(round(first), 0, np.ceil(analysis.seconds) - SECONDS)
        strips.append(_strip(analysis, title, first, [(start, stop)] if stop > start else []))
    return strips


def describe(event: Event) -> str:
    if event.kind == "pause":
        length = f"{event.seconds:.2f} s" if event.seconds < 600 else duration(event.seconds)
        return f"at least {length}" if event.at_least else length
    if event.kind.endswith("geminy"):
        return f"{event.beats:,} ectopic beats in {duration(event.seconds)}"
    return f"{event.beats:,} beats at {60 * (event.beats - 1) / event.seconds:.0f} bpm"


def longest(events: list[Event]) -> Event:
    """Return the longest pause, or the event with the most beats and of those the fastest."""
    return max(events, key=lambda e: (e.beats, -e.seconds if e.beats else e.seconds))


def _findings(
    analysis: Analysis, events: list[Event], rates: Floats
) -> Iterator[tuple[str, float, float]]:
    times, classes = analysis.beats.times, analysis.beats.classes
    if np.isfinite(rates).any():
        for title, beat in (
            ("Typical", np.nanargmin(np.abs(rates - np.nanmedian(rates)))),
            ("Lowest", np.nanargmin(rates)),
            ("Highest", np.nanargmax(rates)),
        ):
            middle = times[beat] - 4 * 60 / rates[beat]
            yield f"{title} heart rate: {rates[beat]:.0f} bpm", middle, middle
    else:
        yield "Start of the recording", 0, 0
    for kind in KINDS:
        if found := [event for event in events if event.kind == kind]:
            event = longest(found)
            which = "Fastest" if kind.endswith("couplet") else "Longest"
            yield f"{which} {kind}: {describe(event)}", event.start, event.stop
    for index in (V, S, F, Q):
        if len(beats := np.flatnonzero(classes == index)):
            time = times[beats[analysis.probabilities[beats, index].argmax()]]
            yield f"Most certain {CLASSES[index]} beat", time - 0.01, time + 0.01


def _strip(
    analysis: Analysis, title: str, start: float, marked: list[tuple[float, float]]
) -> Strip:
    stop = start + SECONDS
    # The strips of a recording that is shown whole share one scale.
    first, last = (0, WHOLE_UP_TO) if analysis.seconds <= WHOLE_UP_TO else (start, stop)
    signal = analysis.signal[round(first * RATE) : round(last * RATE)].astype(float)
    times = first + np.arange(len(signal)) / RATE
    shown = (times >= start) & (times < stop)
    lost = [s for s in analysis.unreadable if s.start < last and s.stop > first]
    readable = np.ones(len(signal), bool)
    for stretch in lost:
        inside = (times >= stretch.start) & (times < stretch.stop)
        readable &= ~inside
        if stretch.reason == "missing":  # cleaning drew a line across it
            signal[inside] = np.nan

    def place(time: float) -> float:
        return round(float(np.clip(time - start, 0, SECONDS)) * PIXELS, 1)

    leads = []
    for index, name in enumerate(analysis.leads):
        top = LABEL_HEIGHT + index * LEAD_HEIGHT
        scaled = _fit(signal[:, index], readable if readable.any() else ~readable)
        line = trace((times[shown] - start) * PIXELS, top + scaled[shown], "#14181d", 1.1)
        leads.append((name, top, line))
    beats = analysis.beats.between(start, stop)
    picture = render(
        "strip.html",
        width=SECONDS * PIXELS,
        top=LABEL_HEIGHT,
        height=len(leads) * LEAD_HEIGHT,
        label=f"ECG from {clock(start)}",
        leads=leads,
        beats=[(place(t), CLASSES[c]) for t, c in zip(beats.times, beats.classes, strict=True)],
        colours=CLASS_COLOURS,
        lost=[
            (place(s.start), place(s.stop), s.reason)
            for s in lost
            if s.start < stop and s.stop > start
        ],
        marked=[(place(a - 0.15), place(b + 0.15)) for a, b in marked if a < stop and b > start],
    )
    return Strip(title, start, Markup(picture))


def _fit(lead: Floats, readable: np.ndarray) -> Floats:
    """Scale a lead so that its readable part fills the lead's height."""
    known = lead[readable & np.isfinite(lead)]
    low, high = (known.min(), known.max()) if len(known) else (0, 0)
    offset = (lead - (low + high) / 2) / ((high - low) or 1)
    return LEAD_HEIGHT * np.clip(0.5 - 0.8 * offset, 0, 1)
