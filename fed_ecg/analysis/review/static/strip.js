// The ECG on its grid, and the whole recording above it. Only the part in view is fetched.

import { $, CLASSES, FONT, STILL, get, timeTicks } from "./common.js";

const USUAL_SPAN = 10; // seconds
const LEAD_HEIGHT = 230; // in the server's units, where an ordinary QRS complex is 100
const MARGIN = { l: 0, r: 0, t: 0, b: 20 };
const BEAT = [-0.1, 0.2]; // the seconds around a beat that take its colour

export class Strip {
  span = USUAL_SPAN;
  start = 0;
  gain = 1;
  mark = null; // { time, thin }

  constructor(state, onClick, onError) {
    Object.assign(this, { state, onClick, onError });
  }

  /** Take in new classes. The ECG gets them with the next `show`. */
  update(state) {
    this.state = state;
    this.drawOverview();
  }

  get middle() {
    return this.start + this.span / 2;
  }

  shows(time) {
    return Math.abs(time - this.middle) <= this.span / 2;
  }

  centreOn(time, span = this.span) {
    return this.show(time - span / 2, span);
  }

  /** Bring a time into view at a scale where a beat can be read. */
  reveal(time, centred) {
    const span = this.span > 4 * USUAL_SPAN ? USUAL_SPAN : this.span;
    const inside = span === this.span && Math.abs(time - this.middle) < 0.4 * span;
    return inside && !centred ? this.show() : this.centreOn(time, span);
  }

  zoom(factor) {
    const pivot = this.shows(this.mark?.time) ? (this.mark.time - this.start) / this.span : 0.5;
    const span = this.limited(this.span * factor);
    return this.show(this.start + pivot * (this.span - span), span);
  }

  limited(span) {
    return Math.min(Math.max(span, 1.25), Math.max(this.state.seconds, USUAL_SPAN));
  }

  /** Calls that come while one is being drawn merge into the next drawing. */
  show(start = this.start, span = this.span) {
    this.span = this.limited(span);
    const slack = this.span < this.state.seconds ? Math.min(this.span / 2, USUAL_SPAN) : 0;
    this.start = Math.max(-slack, Math.min(start, this.state.seconds - this.span + slack));
    this.stale = true;
    return (this.drawing ??= this.catchUp().finally(() => (this.drawing = null)));
  }

  async catchUp() {
    while (this.stale) {
      this.stale = false;
      const { start, span } = this;
      const part = await get("window", { start, stop: start + span });
      await this.drawSignal(part, start, span);
      const [left, right] = [start, start + span].map((time) => Math.min(Math.max(time / this.state.seconds, 0), 1));
      Object.assign($("viewport").style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
      if (!this.listening) this.listen();
    }
  }

  listen() {
    this.listening = true;
    const timeAt = (plot, event) => {
      const box = plot.getBoundingClientRect();
      const [first, last] = plot.layout.xaxis.range;
      return first + ((event.clientX - box.left) / box.width) * (last - first);
    };
    const strip = $("strip"), overview = $("overview");
    const attempt = (promise) => promise.catch(this.onError);
    let down;
    strip.onpointerdown = (event) => {
      down = { x: event.clientX, start: this.start, dragged: false };
      strip.setPointerCapture(event.pointerId);
    };
    strip.onpointermove = (event) => {
      if (!down || !(down.dragged ||= Math.abs(event.clientX - down.x) > 4)) return;
      attempt(this.show(down.start + ((down.x - event.clientX) / strip.clientWidth) * this.span));
    };
    strip.onpointerup = (event) => {
      if (down && !down.dragged) this.onClick(timeAt(strip, event));
      down = null;
    };
    strip.onwheel = (event) => {
      event.preventDefault();
      const share = (event.clientX - strip.getBoundingClientRect().left) / strip.clientWidth;
      const span = this.limited(this.span * Math.exp(event.deltaY / 400));
      attempt(this.show(this.start + share * (this.span - span) + (event.deltaX / 1000) * span, span));
    };
    overview.onpointerdown = overview.onpointermove = (event) => {
      if (event.buttons) attempt(this.centreOn(timeAt(overview, event)));
    };
    window.addEventListener("resize", () => attempt(this.show()));
  }

  drawSignal(part, start, span) {
    const { leads, colours } = this.state;
    const top = 0.62 * LEAD_HEIGHT, bottom = -(leads.length - 0.5) * LEAD_HEIGHT;
    const plot = $("strip"), perPixel = (top - bottom) / (plot.clientHeight - MARGIN.b);
    const beats = part.times.map((time, i) => ({ time, kind: part.classes[i], labelled: part.labelled[i] }));
    const line = (color, width) => ({ mode: "lines", line: { color, width, simplify: false } });

    const traces = part.leads.flatMap((heights, lead) => {
      const y = heights.map((height) => height * this.gain - lead * LEAD_HEIGHT);
      const along = { x0: part.start, dx: part.step };
      const coloured = CLASSES.slice(1).map((name, index) => {
        const own = y.map(() => null);
        for (const { time } of span > 150 ? [] : beats.filter((beat) => beat.kind === index + 1)) {
          const [first, last] = BEAT.map((offset) => Math.round((time + offset - part.start) / part.step));
          for (let i = Math.max(first, 0); i <= Math.min(last, y.length - 1); i++) own[i] = y[i];
        }
        return { ...along, y: own, ...line(colours[name], span > 40 ? 1.2 : 2) };
      });
      const used = coloured.filter((trace) => trace.y.some((height) => height !== null));
      return [{ ...along, y, ...line(colours.N, span > 40 ? 0.7 : 1.4) }, ...used];
    });

    const row = top - 14 * perPixel;
    const at = (times, y = row) => ({ x: times, y: times.map(() => y) });
    const timesOf = (keep) => beats.filter(keep).map((beat) => beat.time);
    CLASSES.forEach((name, kind) => {
      const colour = colours[name];
      if (span > 60) {
        const y = top - 9 * Math.min(kind, 3) * perPixel;
        return kind && traces.push(ticks(timesOf((beat) => beat.kind === kind), span, y, colour, 8));
      }
      const letter = (color) => ({ text: name, textfont: { color, size: 14, weight: kind ? 700 : 500 } });
      traces.push({ ...at(timesOf((b) => b.kind === kind && !b.labelled)), mode: "text", ...letter(colour) });
      traces.push({
        ...at(timesOf((b) => b.kind === kind && b.labelled)), mode: "markers+text", ...letter("#fff"),
        marker: { symbol: "square", size: 19, color: colour },
      });
    });
    traces.push({ ...at(part.notBeats), mode: "markers", marker: { symbol: "x", size: 11, color: FONT.color } });
    if (span <= 15) {
      const gaps = part.times.slice(1).map((time, i) => time - part.times[i]);
      const middles = gaps.map((gap, i) => part.times[i] + gap / 2);
      traces.push({ ...at(middles), mode: "text", text: gaps.map((gap) => Math.round(1000 * gap)), textfont: FONT });
    }

    const shapes = part.unreadable.map(([from, to, reason]) => ({
      ...band(from, to, "rgba(120,130,145,.22)"),
      label: { text: to - from > span / 15 ? reason : "", font: FONT, textposition: "bottom center" },
    }));
    if (this.mark) {
      const half = Math.max(this.mark.thin ? 0 : 0.15, span / 900);
      const colour = this.mark.thin ? "#c77700" : "rgba(31,99,176,.13)";
      shapes.push(band(this.mark.time - half, this.mark.time + half, colour));
    }
    // Squares of 0.2 s and 0.04 s, as on paper. Their height means nothing: the gain is automatic.
    const square = 0.2 * (plot.clientWidth / span) * perPixel;
    const grid = (size) => ({
      showgrid: span <= 30, dtick: size, gridcolor: "#f0bcbc", zeroline: false, showticklabels: false,
      minor: { showgrid: span <= 12, dtick: size / 5, gridcolor: "#fbe6e6" },
    });
    const range = [start, start + span];
    return Plotly.react(plot, traces.filter((trace) => trace.y.length).concat({ xaxis: "x2" }), {
      margin: MARGIN, font: FONT, showlegend: false, plot_bgcolor: "#fffbfa", shapes,
      xaxis: { range, ...grid(0.2) },
      xaxis2: { range, overlaying: "x", showgrid: false, zeroline: false, ...timeTicks(Math.max(0, start), start + span, span) },
      yaxis: { range: [bottom, top], ...grid(square) },
      annotations: leads.map((name, lead) => ({
        text: name.replaceAll("&", "&amp;").replaceAll("<", "&lt;"), xref: "paper", x: 0.003, xanchor: "left",
        y: (0.35 - lead) * LEAD_HEIGHT, showarrow: false, bgcolor: "#fffbfa", font: { size: 12 },
      })),
    }, STILL);
  }

  drawOverview() {
    const { overview: { step, rates, times, classes }, seconds, colours } = this.state;
    const traces = [
      { x0: step / 2, dx: step, y: rates, mode: "lines", line: { color: colours.N, width: 1.2 } },
      ...CLASSES.slice(1).map((name, index) => ({
        ...ticks(times.filter((_, i) => classes[i] === index + 1), seconds, -Math.min(index, 2), colours[name], 7),
        yaxis: "y2",
      })),
    ];
    const known = rates.filter(Boolean), low = Math.min(...known), high = Math.max(...known);
    return Plotly.react($("overview"), traces, {
      margin: MARGIN, font: FONT, showlegend: false, plot_bgcolor: "#f4f6f9",
      xaxis: { range: [0, seconds], showgrid: false, zeroline: false, ...timeTicks(1, seconds, seconds) },
      yaxis: { domain: [0, 0.66], range: [low - 5, high + 5], visible: false },
      yaxis2: { domain: [0.66, 1], range: [-2.6, 0.6], visible: false },
      annotations: known.length ? [{
        text: `${low}–${high} bpm`, xref: "paper", yref: "paper", x: 0, y: 0.66, showarrow: false, bgcolor: "#f4f6f9",
      }] : [],
    }, STILL);
  }
}

function band(x0, x1, fillcolor) {
  return { type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, fillcolor, line: { width: 0 } };
}

/** One path of short strokes draws far faster than a marker for each beat. */
function ticks(times, span, y, color, width) {
  const pad = span / 900;
  return {
    x: times.flatMap((time) => [time - pad / 2, time + pad / 2, null]),
    y: times.flatMap(() => [y, y, null]),
    mode: "lines", line: { color, width },
  };
}
