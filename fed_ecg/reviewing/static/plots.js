// The ECG on its grid, and the whole recording above it, drawn by Plotly.

import { $, CLASSES, FONT, STILL, clock } from "./common.js";

const LEAD_HEIGHT = 230; // in the server's units, where an ordinary QRS complex is 100
const TOP = 0.68 * LEAD_HEIGHT;
const COLOURED = [-0.1, 0.2]; // the seconds around a beat that take its class's colour
const LAYOUT = { margin: { l: 0, r: 0, t: 0, b: 20 }, font: FONT, showlegend: false };
const PAPER = "#fffbfa", WASH = "#f4f6f9";
// The widest view, in seconds, that shows each detail.
const WIDEST = { smallSquares: 12, intervals: 15, largeSquares: 40, letters: 60, colours: 150 };

export function drawSignal(part, { state: { leads, colours }, start, span, gain, mark }) {
  const plot = $("strip"), bottom = -(leads.length - 0.5) * LEAD_HEIGHT;
  const pixel = (TOP - bottom) / (plot.clientHeight - LAYOUT.margin.b);
  const traces = [
    ...part.leads.flatMap((heights, lead) =>
      leadTraces(heights.map((height) => height * gain - lead * LEAD_HEIGHT), part, span, colours)),
    ...beatTraces(part, span, pixel, colours),
  ];
  // Squares of 0.2 s and 0.04 s, as on paper. Their height means nothing: the gain is automatic.
  const squares = (seconds, color) => {
    const height = seconds * (plot.clientWidth / span) * pixel;
    const path = [
      ...multiples(seconds, start, start + span).map((x) => `M${x},${bottom}V${TOP}`),
      ...multiples(height, bottom, TOP).map((y) => `M${start},${y}H${start + span}`),
    ].join("");
    return { type: "path", path, layer: "below", line: { color, width: 1 } };
  };
  const shapes = [
    span <= WIDEST.smallSquares && squares(0.04, "#fae3e3"),
    span <= WIDEST.largeSquares && squares(0.2, "#f0bcbc"),
    ...part.unreadable.map(([from, to, reason]) => ({
      ...band(Math.max(from, start), Math.min(to, start + span), "rgba(120,130,145,.22)"),
      label: { text: to - from > span / 15 ? reason : "", font: FONT, textposition: "bottom center" },
    })),
    mark && highlight(mark, span),
  ];
  return Plotly.react(plot, traces.filter((trace) => trace.y.some((y) => y !== null)), {
    ...LAYOUT,
    plot_bgcolor: PAPER,
    shapes: shapes.filter(Boolean),
    xaxis: timeAxis(start, span),
    yaxis: { range: [bottom, TOP], visible: false },
    annotations: leads.map((name, lead) => ({
      text: name.replaceAll("&", "&amp;").replaceAll("<", "&lt;"), // Plotly reads tags
      xref: "paper", x: 0.003, xanchor: "left", y: (0.3 - lead) * LEAD_HEIGHT,
      showarrow: false, bgcolor: PAPER, font: { size: 12 },
    })),
  }, STILL);
}

export function drawOverview({ overview: { step, rates, times, classes }, seconds, colours }) {
  const traces = [
    { x0: step / 2, dx: step, y: rates, mode: "lines", line: { color: colours.N, width: 1.2 } },
    ...[1, 2, 3, 4].map((kind) => ({
      ...strokes(times.filter((_, i) => classes[i] === kind), seconds, -Math.min(kind, 3), colours[CLASSES[kind]]),
      yaxis: "y2",
    })),
  ];
  const known = rates.filter(Boolean), low = Math.min(...known), high = Math.max(...known);
  const note = { text: `${low}–${high} bpm`, xref: "paper", yref: "paper", x: 0, y: 0.66, showarrow: false };
  return Plotly.react($("overview"), traces, {
    ...LAYOUT,
    plot_bgcolor: WASH,
    xaxis: timeAxis(0, seconds),
    yaxis: { domain: [0, 0.66], range: [low - 5, high + 5], visible: false },
    yaxis2: { domain: [0.66, 1], range: [-3.6, -0.4], visible: false },
    annotations: known.length ? [note] : [],
  }, STILL);
}

/** One lead, and over it the stretches of the beats that aren't N. */
function leadTraces(y, { start, step, times, classes }, span, colours) {
  const line = (heights, color, width) => ({ x0: start, dx: step, y: heights, mode: "lines", line: { color, width } });
  const thin = span > WIDEST.largeSquares ? 0.6 : 1;
  const parts = CLASSES.map(() => y.map(() => null));
  times.forEach((time, beat) => {
    const [first, last] = COLOURED.map((offset) => Math.round((time + offset - start) / step));
    for (let i = Math.max(first, 0); i <= Math.min(last, y.length - 1); i++) parts[classes[beat]][i] = y[i];
  });
  const coloured = parts.map((heights, kind) => line(heights, colours[CLASSES[kind]], 2 * thin)).slice(1);
  return [line(y, colours.N, 1.4 * thin), ...(span <= WIDEST.colours ? coloured : [])];
}

/** The row of letters, boxed where a person gave them, with the intervals between. */
function beatTraces({ times, classes, labelled, notBeats }, span, pixel, colours) {
  const row = (x, style) => ({ x, y: x.map(() => TOP - 14 * pixel), ...style });
  const crosses = row(notBeats, { mode: "markers", marker: { symbol: "x", size: 11, color: FONT.color } });
  if (span > WIDEST.letters) {
    const own = (kind) => times.filter((_, i) => classes[i] === kind);
    const y = (kind) => TOP - 8 * Math.min(kind, 3) * pixel;
    return [crosses, ...[1, 2, 3, 4].map((kind) => strokes(own(kind), span, y(kind), colours[CLASSES[kind]]))];
  }
  const letters = classes.map((kind) => CLASSES[kind]), tints = letters.map((letter) => colours[letter]);
  const gaps = span <= WIDEST.intervals ? times.slice(1).map((time, i) => time - times[i]) : [];
  return [
    crosses,
    row(times, {
      mode: "markers+text", text: letters,
      textfont: { color: tints.map((tint, i) => (labelled[i] ? "#fff" : tint)), size: 14, weight: 700 },
      marker: { symbol: "square", size: 19, color: tints, opacity: labelled.map(Number) },
    }),
    row(gaps.map((gap, i) => times[i] + gap / 2), {
      mode: "text", text: gaps.map((gap) => Math.round(1000 * gap)), textfont: FONT,
    }),
  ];
}

function highlight({ time, thin }, span) {
  const half = Math.max(thin ? 0 : 0.15, span / 900);
  const outline = { color: "rgba(31,99,176,.7)", width: thin ? 0 : 1.5 };
  return { ...band(time - half, time + half, thin ? "#c77700" : "rgba(31,99,176,.09)"), line: outline };
}

function band(x0, x1, fillcolor) {
  return { type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, fillcolor, line: { width: 0 } };
}

/** One path of short strokes draws far faster than a marker for each beat. */
function strokes(times, span, y, color) {
  const half = span / 1200;
  return {
    x: times.flatMap((time) => [time - half, time + half, null]),
    y: times.flatMap(() => [y, y, null]),
    mode: "lines", line: { color, width: 7 },
  };
}

function timeAxis(start, span) {
  const steps = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];
  const step = steps.find((each) => span / each <= 13) ?? 172800;
  const tickvals = multiples(step, Math.max(0, start + span / 50), start + span * 0.98);
  const ticktext = tickvals.map((tick) => clock(tick));
  return { range: [start, start + span], tickvals, ticktext, tickangle: 0, showgrid: false, zeroline: false };
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}
