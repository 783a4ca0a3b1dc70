"""Charts as inline SVG. They scale to their container; `width` is the size they are drawn for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from fed_ecg.recordings.recording import Floats
from fed_ecg.reports.page import render

CLASS_COLOURS = {"N": "#37506b", "S": "#d97c00", "V": "#c9243f", "F": "#8a4fbf", "Q": "#14897d"}
PALETTE = ("#1f63b0", "#d97c00", "#14897d", "#c9243f", "#8a4fbf", "#5b6775")
SHADE = "#c5ccd6"
LEFT, RIGHT, TOP, BOTTOM = 62, 32, 10, 40  # margins around the plot
LANE, THINNEST = 22, 2  # pixels: a lane's height, and the least width of a span in it

Ticks = Sequence[tuple[float, str]]


@dataclass(frozen=True)
class _Axis:
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    label: str
    ticks: Ticks
    low: float
    high: float
    start: float
    end: float
    log: bool = False

    def place(self, values: ArrayLike) -> Floats:
        scale = np.log if self.log else np.asarray
        inside = scale(np.clip(values, self.low, self.high))
        return np.interp(inside, scale([self.low, self.high]), [self.start, self.end])


def line_chart(
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    x_label: str,
    y_label: str,
    *,
    log_y: bool = False,
    reference: tuple[str, float] | None = None,
    shaded: Mapping[str, Sequence[tuple[float, float]]] | None = None,
    x_ticks: Ticks | None = None,
    colours: Mapping[str, str] | None = None,
    width: int = 960,
    height: int = 260,
) -> Markup:
    """Draw named (x, y) lines, broken at NaN, a named horizontal line and named spans of x."""
    legend = _colours(series, colours)
    xs = np.concatenate([[], *(np.asarray(x, float) for x, _ in series.values())])
    ys = np.concatenate([[], *(np.asarray(y, float) for _, y in series.values())])
    x_ticks = x_ticks or _ticks(xs)
    xs = np.append(xs, [value for value, _ in x_ticks])
    x = _Axis(x_label, x_ticks, xs.min(), xs.max(), LEFT, width - RIGHT)
    y = _y_axis(y_label, np.append(ys, reference[1] if reference else []), height, log_y)

    marks = []
    for name, spans in (shaded or {}).items():
        legend[name] = SHADE
        marks += [_box(x.place(span), y.place([y.low, y.high]), SHADE, name) for span in spans]
    if reference:
        legend[reference[0]] = "#1c2530"
        level = y.place([reference[1]] * 2)
        marks.append(trace([x.start, x.end], level, legend[reference[0]], 1, dashes="50 40"))
    marks += [trace(x.place(a), y.place(b), legend[name], 1.8) for name, (a, b) in series.items()]
    return _chart(x, y, marks, legend, width, height)


def bar_chart(
    groups: Sequence[str],
    series: Mapping[str, ArrayLike],
    x_label: str,
    y_label: str,
    *,
    colours: Mapping[str, str] | None = None,
    width: int = 960,
    height: int = 260,
) -> Markup:
    """Draw one bar for each named series in each group. NaN draws no bar."""
    legend = _colours(series, colours)
    table = np.array(list(series.values()), float)
    label_width = 7 * max(map(len, groups)) + 10
    every = math.ceil(len(groups) * label_width / (width - LEFT - RIGHT))
    ticks = [(index + 0.5, group) for index, group in enumerate(groups)][::every]
    x = _Axis(x_label, ticks, 0, len(groups), LEFT, width - RIGHT)
    y = _y_axis(y_label, np.append(table, 0), height)
    bar = min(0.8, len(groups) / 6) / len(series)
    marks = []
    for index, (name, values) in enumerate(zip(series, table, strict=True)):
        for group in np.flatnonzero(np.isfinite(values)).tolist():
            left = group + 0.5 + (index - len(series) / 2) * bar
            xs, ys = x.place([left, left + bar]), y.place([0, values[group]])
            hint = f"{name}, {groups[group]}: {round(values[group], 2):,g}"
            marks.append(_box(xs, ys, legend[name], hint))
    return _chart(x, y, marks, legend, width, height)


def lane_chart(
    lanes: Mapping[str, Sequence[tuple[float, float]]],
    legend: Mapping[str, str],
    x_label: str,
    x_ticks: Ticks,
    x_stop: float,
    width: int = 960,
) -> Markup:
    """Draw each lane's spans of x, from 0 to `x_stop`. `legend` has the lanes' names and colours."""
    height = TOP + BOTTOM + LANE * len(lanes)
    x = _Axis(x_label, x_ticks, 0, x_stop, LEFT, width - RIGHT)
    ticks = [(len(lanes) - index - 0.5, label) for index, label in enumerate(lanes)]
    y = _Axis("", ticks, 0, len(lanes), height - BOTTOM, TOP)
    marks = []
    for (middle, label), (name, colour) in zip(ticks, legend.items(), strict=True):
        ys = y.place([middle - 0.35, middle + 0.35])
        for left, right in x.place(np.reshape(lanes[label], (-1, 2))):
            marks.append(_box(np.array([left, max(right, left + THINNEST)]), ys, colour, name))
    return _chart(x, y, marks, dict(legend), width, height)


def overlay(waves: np.ndarray, colour: str, limits: tuple[float, float] | None = None) -> Markup:
    """Draw (waves, samples) faintly over each other, and their median in bold."""
    width, height = 240, 200
    low, high = limits or (waves.min(), waves.max())
    ys = height * (0.95 - 0.9 * (waves - low) / ((high - low) or 1))
    xs = np.linspace(0, width, waves.shape[1])
    return Markup(
        '<svg viewBox="0 0 {} {}" role="img" aria-label="Beats overlaid">'
        '<g stroke-opacity=".2">{}</g>{}</svg>'
    ).format(
        width,
        height,
        Markup().join(trace(xs, y, colour, 1) for y in ys),
        trace(xs, np.median(ys, axis=0), colour, 2.2),
    )


def trace(x: ArrayLike, y: ArrayLike, colour: str, width: float, dashes: str = "none") -> Markup:
    """Draw a line through pixels. It breaks at NaN, and a lone point shows as a dot."""
    points = np.column_stack([x, y])
    known = np.flatnonzero(np.isfinite(points).all(axis=1))
    path = ""
    for piece in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if len(known) else []:
        # Whole tenths of a pixel, each relative to the last, halve the size of a page.
        steps = np.diff(np.rint(points[piece] * 10).astype(int), axis=0, prepend=0)
        path += ("M%d %dl0 0" + " %d %d" * (len(steps) - 1)) % tuple(steps.ravel().tolist())
    return Markup(
        '<path class="trace" transform="scale(.1)" stroke="{}" stroke-width="{:g}"'
        ' stroke-dasharray="{}" d="{}"/>'
    ).format(colour, width * 10, dashes, path)


def _box(xs: Floats, ys: Floats, colour: str, hint: str) -> Markup:
    return Markup(
        '<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}">'
        "<title>{}</title></rect>"
    ).format(min(xs), min(ys), np.ptp(xs), np.ptp(ys), colour, hint)


def _chart(
    x: _Axis, y: _Axis, marks: list[Markup], legend: dict[str, str], width: int, height: int
) -> Markup:
    size = {"width": width, "height": height}
    return Markup(render("chart.html", x=x, y=y, marks=marks, legend=legend, **size))


def _colours(series: Mapping[str, object], chosen: Mapping[str, str] | None) -> dict[str, str]:
    known = {**CLASS_COLOURS, **(chosen or {})}
    return {name: known.get(name, colour) for name, colour in zip(series, cycle(PALETTE))}


def _y_axis(label: str, values: Floats, height: int, log: bool = False) -> _Axis:
    ticks = _ticks(values)
    if log:
        powers = _ticks(np.log10(values[values > 0]), least_step=1)
        ticks = [(10**power, f"{10**power:g}") for power, _ in powers]
    return _Axis(label, ticks, ticks[0][0], ticks[-1][0], height - BOTTOM, TOP, log)


def _ticks(values: Floats, least_step: float = 0) -> Ticks:
    """Return at most about six round numbers that enclose the values, whole if these are."""
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    rough = max((high - low) / 6 or 1, least_step, float(np.all(values % 1 == 0)))
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    last = max(first + 1, math.ceil(high / step))
    return [(index * step, f"{index * step:,g}") for index in range(first, last + 1)]
