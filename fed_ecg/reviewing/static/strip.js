// Moving through the recording. Only the part in view is fetched.

import { $, get } from "./common.js";
import { drawOverview, drawSignal } from "./plots.js";

const USUAL_SPAN = 10; // seconds

export class Strip {
  span = USUAL_SPAN;
  start = 0;
  gain = 1;
  mark = null; // { time, thin }

  constructor(state, onClick, onError) {
    this.state = state;
    this.listen(onClick, onError);
  }

  /** Take in new classes. The ECG gets them with the next `show`. */
  update(state) {
    this.state = state;
    drawOverview(state);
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
    const slack = this.span < this.state.seconds ? Math.min(this.span, USUAL_SPAN) / 2 : 0;
    this.start = Math.max(-slack, Math.min(start, this.state.seconds - this.span + slack));
    this.stale = true;
    return (this.drawing ??= this.catchUp().finally(() => (this.drawing = null)));
  }

  async catchUp() {
    while (this.stale) {
      this.stale = false;
      const { start, span } = this;
      const part = await get("window", { start, stop: start + span });
      await drawSignal(part, { ...this, start, span });
      const [left, right] = [start, start + span].map((time) => Math.min(Math.max(time / this.state.seconds, 0), 1));
      Object.assign($("viewport").style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    }
  }

  listen(onClick, onError) {
    const across = (plot, event) => (event.clientX - plot.getBoundingClientRect().left) / plot.clientWidth;
    const strip = $("strip"), overview = $("overview");
    const attempt = (promise) => promise.catch(onError);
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
      if (down && !down.dragged) onClick(this.start + across(strip, event) * this.span);
      down = null;
    };
    strip.onwheel = (event) => {
      event.preventDefault();
      const share = across(strip, event);
      const span = this.limited(this.span * Math.exp(event.deltaY / 400));
      attempt(this.show(this.start + share * (this.span - span) + (event.deltaX / 1000) * span, span));
    };
    overview.onpointerdown = overview.onpointermove = (event) => {
      if (event.buttons) attempt(this.centreOn(across(overview, event) * this.state.seconds));
    };
    window.addEventListener("resize", () => attempt(this.show()));
  }
}
