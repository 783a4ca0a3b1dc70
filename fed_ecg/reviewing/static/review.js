// What a key does. A label goes to the target: the question, a picked beat, a group or a new beat.

import { $, clock, count, get, post } from "./common.js";
import { drawBeat, drawGroups, drawHeader, drawProgress, markGroups } from "./panels.js";
import { Strip } from "./strip.js";

const SAME_BEAT = 0.15; // seconds
const CURSOR_STEP = 0.02;

let state, strip;
let target; // { mode: "question" | "beat" | "group" | "add" | "none", time, beat, group }
let pending = 0, queue = Promise.resolve(), finished = false;

const LABELS = { n: "N", s: "S", v: "V", f: "F", q: "Q", x: "not a beat", " ": "skip" };
const ACTIONS = {
  z: undo,
  u: undo,
  a: startAdding,
  g: (back) => nextGroup(back ? -1 : 1),
  Escape: ask,
  ArrowLeft: (far) => move(-1, far),
  ArrowRight: (far) => move(1, far),
  ArrowUp: () => amplify(1.25),
  ArrowDown: () => amplify(0.8),
  PageUp: () => strip.show(strip.start - 0.8 * strip.span),
  PageDown: () => strip.show(strip.start + 0.8 * strip.span),
  Home: () => strip.show(0),
  End: () => strip.show(state.seconds - strip.span),
  "+": () => strip.zoom(0.5),
  "=": () => strip.zoom(0.5),
  "-": () => strip.zoom(2),
  0: () => strip.show(0, state.seconds),
};

/** Run actions one after another. */
function run(action) {
  pending++;
  document.body.ariaBusy = true;
  queue = queue.then(action).catch(complain).finally(() => (document.body.ariaBusy = --pending > 0));
}

function press(key, shift = false, repeated = false) {
  if (key in LABELS) {
    // A key that is held, or pressed before the next beat shows, would label a beat unseen.
    if (!pending && !repeated) run(() => label(LABELS[key]));
  } else if (!(repeated && pending)) run(() => ACTIONS[key](shift));
}

function say(text, problem = false) {
  Object.assign($("message"), { textContent: text, className: problem ? "problem" : "" });
}

function complain(error) {
  say(error.message, true);
}

function take(next) {
  state = next;
  strip.update(state);
  drawHeader(state);
  drawGroups(state, (group) => run(() => pickGroup(group)));
  drawProgress(state);
  document.querySelector("[data-key=z]").disabled = !state.steps;
}

/** Send a change. If it is refused, show what is true now. */
async function change(path, body) {
  try {
    take(await post(path, { revision: state.revision, ...body }));
  } catch (error) {
    take(await get("state"));
    await ask();
    throw error;
  }
}

async function label(name) {
  const { mode, time, group } = target;
  if (mode === "none" || (name === "skip" && mode !== "question")) return ask();
  if (mode === "add" && name === "not a beat") return ask();
  if (mode !== "group" && !strip.shows(time)) {
    say("That beat was out of view. Here it is: press the key again.");
    return aim(target, true);
  }
  await change("answer", mode === "group" ? { label: name, group: group.number } : { label: name, time });
  const what = mode === "group" ? count(state.beats, "beat") : `the beat at ${clock(time, 1)}`;
  const effect = `${count(state.changes.at(-1) ?? 0, "other beat")} changed`;
  say(name === "skip" ? `Skipped ${what}.` : `Saved ${what} as ${name}; ${effect}.`);
  return mode === "beat" || mode === "add" ? pickBeat({ time }) : ask();
}

async function undo() {
  if (!state.steps) return say("There is nothing to undo.");
  await change("undo");
  const { label: name, time, beats } = state.undone;
  say(`Took back “${name}” for ${beats > 1 ? count(beats, "beat") : `the beat at ${clock(time, 1)}`}.`);
  return beats > 1 || time === state.question ? ask() : pickBeat({ time });
}

async function ask() {
  if (state.question === null) return aim({ mode: "none", time: strip.middle });
  return aim({ mode: "question", beat: await get("beat", { time: state.question }) }, true);
}

async function pickBeat(query) {
  const beat = await get("beat", query);
  return aim({ mode: beat.time === state.question ? "question" : "beat", beat });
}

async function pickGroup(group, query = { time: target.time }) {
  return aim({ mode: "group", group, beat: await get("beat", { ...query, among: group.number }) }, true);
}

function nextGroup(step) {
  const { groups } = state, now = groups.indexOf(target.group);
  const own = groups.find((group) => group.number === target.beat?.group) ?? groups[0];
  return pickGroup(now < 0 ? own : groups.at((now + step) % groups.length));
}

function startAdding() {
  const { time, beat } = target;
  return placeCursor(strip.shows(time) ? time + (beat?.intervals[1] ?? 0.8) / 2 : strip.middle);
}

function placeCursor(time) {
  return aim({ mode: "add", time: Math.min(Math.max(time, 0), state.seconds) });
}

function move(step, far) {
  const { mode, time, group } = target;
  if (mode === "add") return placeCursor(time + step * CURSOR_STEP * (far ? 10 : 1));
  if (mode === "group") return pickGroup(group, { time, move: step });
  if (far) return strip.show(strip.start + 0.8 * step * strip.span);
  return pickBeat(strip.shows(time) ? { time, move: step } : { time: strip.middle });
}

async function click(time) {
  const beat = await get("beat", { time });
  const isNear = Math.abs(beat.time - time) <= SAME_BEAT || strip.span > 40;
  return isNear ? pickBeat({ time }) : placeCursor(time);
}

function amplify(factor) {
  strip.gain = Math.min(Math.max(strip.gain * factor, 0.1), 10);
  return strip.show();
}

async function aim(next, centred = false) {
  target = { time: next.beat?.time, ...next };
  const { mode, time, beat, group } = target;
  strip.mark = mode === "none" ? null : { time, thin: mode === "add" };
  await strip.reveal(time, centred);
  Object.assign(document.body.dataset, { mode, time });
  [$("prompt").textContent, $("detail").textContent] = describe(target);
  drawBeat(beat, state);
  markGroups(group?.number, beat?.group);
}

function describe({ mode, time, beat, group }) {
  if (mode === "none") return ["No question is left", "Every beat was labelled or skipped."];
  if (mode === "add") return [`Add a beat at ${clock(time, 2)}`, "← → move the line; then press its class."];
  if (mode === "group") {
    return [`Label this whole group of ${count(group.count, "beat")}`, "← → step through it. Single labels stay."];
  }
  const ms = (seconds) => (seconds === null ? "–" : Math.round(1000 * seconds));
  const timing = `RR ${ms(beat.intervals[0])} before, ${ms(beat.intervals[1])} after; usually ${ms(beat.usualInterval)} ms`;
  if (mode === "question") return [`What is the beat at ${clock(time, 1)}?`, timing];
  return [`${clock(time, 1)}: ${beat.labelled ? "labelled" : "the model says"} ${beat.class ?? "not a beat"}`, timing];
}

async function finish() {
  await post("finish");
  finished = true;
  document.body.classList.add("finished");
  say("Finished. The terminal lists the report, the labels and the personal model. You can close this tab.");
}

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const forBrowser = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const forButton = key === " " && event.target.matches("button:focus-visible");
  if (finished || forBrowser || forButton || !(key in LABELS || key in ACTIONS)) return;
  event.preventDefault();
  press(key, event.shiftKey, event.repeat);
});
document.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
for (const button of document.querySelectorAll("[data-key]")) button.onclick = () => press(button.dataset.key);
$("finish").onclick = () => run(finish);

run(async () => {
  const first = await get("state");
  strip = new Strip(first, (time) => run(() => click(time)), complain);
  take(first);
  if (state.steps) say(`Going on from ${count(state.steps, "saved step")}.`);
  await ask();
});
