"""The parts of the signal that are worth showing. No others are read: days of it lie on disk."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fed_ecg.analysis.patterns import RATE_INTERVALS
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.storage import unload
from fed_ecg.recordings.recording import CLASSES, F, Floats, Integers, Q, S, V
from fed_ecg.summary.rhythms import MAIN_RHYTHMS
from fed_ecg.summary.summary import Excerpt, RatedEpisode, RhythmTotal, Span
from fed_ecg.summary.trends import series
from fed_ecg.summary.wording import extent, full_name

SECONDS = 10
LEAD_IN = 2  # seconds before an episode that is too long for one excerpt
CONTEXT = 4  # seconds before an onset, and after an end
WHOLE_UP_TO = 62  # seconds; a watch's recording is shown in full
WAVES = 40  # beats of each class
WAVE = np.arange(round(-0.3 * RATE), round(0.5 * RATE))  # samples around a beat


def whole_excerpts(analysis: Analysis) -> list[Excerpt]:
    """Cover a short recording, all on one scale."""
    starts = np.arange(0, max(analysis.seconds - 0.2, 0.1), SECONDS).tolist()
    marked = [(e.start_s, e.stop_s) for e in analysis.episodes if e.rhythm not in MAIN_RHYTHMS]
    return [_excerpt(analysis, "", start, marked, (0, WHOLE_UP_TO)) for start in starts]


def onset_and_end(analysis: Analysis, episode: RatedEpisode) -> list[Excerpt]:
    """Show how an episode begins and ends, in one excerpt if it fits."""
    start, stop = episode.start_s, episode.stop_s
    title = f"{full_name(episode.rhythm)}: {extent(episode)}"
    if episode.seconds < SECONDS - LEAD_IN:
        return [_around(analysis, title, (start + stop - SECONDS) / 2, [(start, stop)])]
    opening = "Onset" if start > LEAD_IN else "Start of the recording"
    closing = "End" if stop < analysis.seconds - LEAD_IN else "End of the recording"
    onset = _around(analysis, f"{title}. {opening}", start - CONTEXT, [(start, stop)])
    end = _around(analysis, f"{title}. {closing}", stop + CONTEXT - SECONDS, [(start, stop)])
    # On a scale of its own, the noise at the end of asystole would look like fibrillation.
    limits = [(min(a + b), max(a + b)) for a, b in zip(onset.limits, end.limits, strict=True)]
    return [replace(onset, limits=limits), replace(end, limits=limits)]


def main_excerpts(
    analysis: Analysis,
    rhythms: Mapping[str, RhythmTotal],
    rates: Floats,
    drawn: Sequence[RatedEpisode],
) -> list[Excerpt]:
    """Show the main example of each rate, pattern and class, unless it is a `drawn` episode.

    `rates` are the beats' momentary heart rates.
    """
    excerpts, shown = [], {(episode.start_s, episode.stop_s) for episode in drawn}
    for title, start, stop in _findings(analysis, rhythms, rates):
        if (start, stop) not in shown:
            fits = stop - start < SECONDS - LEAD_IN
            first = (start + stop - SECONDS) / 2 if fits else start - LEAD_IN
            marked = [(start, stop)] if stop > start else []
            excerpts.append(_around(analysis, title, first, marked))
    return excerpts


def class_waves(analysis: Analysis) -> dict[str, list[list[float]]]:
    """Return the main lead around beats of each class, from all over the recording."""
    signal, waves = analysis.signal, {}
    for index, name in enumerate(CLASSES):
        if len(times := analysis.beats.times[analysis.beats.classes == index]):
            chosen = times[np.linspace(0, len(times) - 1, min(WAVES, len(times))).astype(int)]
            around = np.rint(chosen * RATE).astype(int)[:, None] + WAVE
            waves[name] = _read(signal, around.clip(0, len(signal) - 1))[..., 0].tolist()
    return waves


def _findings(
    analysis: Analysis, rhythms: Mapping[str, RhythmTotal], rates: Floats
) -> Iterator[tuple[str, float, float]]:
    """Yield the title, start and stop of each."""
    times, classes = analysis.beats.times, analysis.beats.classes
    if np.isfinite(rates).any():
        median = np.median(rates[np.isfinite(rates)], overwrite_input=True)
        for title, beat in (
            ("Typical", _nearest(rates, median)),
            ("Lowest", np.nanargmin(rates)),
            ("Highest", np.nanargmax(rates)),
        ):
            middle = times[beat] - RATE_INTERVALS / 2 * 60 / rates[beat]
            yield f"{title} heart rate: {rates[beat]:.0f} bpm", middle, middle
    else:
        yield "Start of the recording", 0, 0
    for rhythm, total in rhythms.items():
        if rhythm not in MAIN_RHYTHMS and (episode := total.longest):
            which = "Fastest" if rhythm.endswith("couplet") else "Longest"
            yield f"{which} {rhythm}: {extent(episode)}", episode.start_s, episode.stop_s
    for index in (V, S, F, Q):
        if len(beats := np.flatnonzero(classes == index)):
            time = float(times[beats[analysis.probabilities[beats, index].argmax()]])
            yield f"Most certain {CLASSES[index]} beat", time - 0.01, time + 0.01


def _around(analysis: Analysis, title: str, start: float, marked: list[Span]) -> Excerpt:
    """Return the excerpt from about `start`, within the recording and on its own scale."""
    first = float(np.clip(round(start), 0, np.ceil(analysis.seconds) - SECONDS))
    return _excerpt(analysis, title, first, marked, (first, first + SECONDS))


def _nearest(values: Floats, target: np.floating) -> np.intp:
    """Return the index of the value nearest to `target`, with one copy of a week's values, not three."""
    distances = values - target
    distances[np.isnan(distances)] = np.inf
    return np.abs(distances, out=distances).argmin()


def _excerpt(
    analysis: Analysis, title: str, start: float, marked: list[Span], scaled_over: Span
) -> Excerpt:
    stop, (first, last) = start + SECONDS, scaled_over
    signal = _read(analysis.signal, slice(round(first * RATE), round(last * RATE)))
    times = first + np.arange(len(signal)) / RATE
    lost = [s for s in analysis.unreadable if s.start < last and s.stop > first]
    readable = np.ones(len(signal), bool)
    for stretch in lost:
        inside = (times >= stretch.start) & (times < stretch.stop)
        readable &= ~inside
        if stretch.reason == "missing":  # cleaning drew a line across it
            signal[inside] = np.nan
    beats = analysis.beats.between(start, stop)
    return Excerpt(
        title=title,
        start_s=start,
        stop_s=stop,
        samples=[series(lead) for lead in signal[(times >= start) & (times < stop)].T],
        limits=[_limits(lead, readable) for lead in signal.T],
        beats=[(float(t), CLASSES[c]) for t, c in zip(beats.times, beats.classes, strict=True)],
        unreadable=[s for s in lost if s.start < stop and s.stop > start],
        marked=[(a, b) for a, b in marked if a < stop and b > start],
        rhythms=[
            (e.rhythm, float(e.start_s), float(e.stop_s))
            for e in analysis.episodes
            if e.start_s < stop and e.stop_s > start and e.rhythm in MAIN_RHYTHMS
        ],
    )


def _limits(lead: Floats, readable: NDArray[np.bool_]) -> Span:
    """Noise sets the scale only where nothing is readable."""
    shown = lead[readable] if readable.any() else lead
    known = shown[np.isfinite(shown)]
    return (float(known.min()), float(known.max())) if len(known) else (0, 0)


def _read(signal: Floats, rows: slice | Integers) -> Floats:
    """Copy some rows. If they are mapped from a file, let go of the large pages that they lie in."""
    copy = np.array(signal[rows], float)
    unload(signal)
    return copy
