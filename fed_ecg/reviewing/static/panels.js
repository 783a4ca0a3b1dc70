// The panels around the strip: the counts, the beat close up, the groups and the progress.

import { $, CLASSES, FONT, STILL, clock, count, element } from "./common.js";

export function drawHeader({ name, seconds, leads, counts, colours }) {
  document.title = `${name} · review · fed-ecg`;
  $("name").textContent = name;
  $("about").textContent = `${clock(seconds)} · ${leads.join(", ")}`;
  $("counts").replaceChildren(...CLASSES.map((kind, i) => tagged(kind, counts[i].toLocaleString("en"), colours)));
  for (const button of document.querySelectorAll("[data-class]")) {
    button.style.setProperty("--colour", colours[button.dataset.class]);
  }
}

export function drawBeat(beat, { colours }) {
  $("waves").replaceChildren(...(beat?.waves ?? []).map((wave, lead) => overlay([
    ...(beat.usual.length ? [{ wave: beat.usual[lead], colour: "#b6c0cc", width: 4 }] : []),
    { wave, colour: colours[beat.class] ?? FONT.color, width: 1.8 },
  ])));
  const shown = beat && !beat.labelled ? beat.probabilities : [];
  $("probabilities").replaceChildren(...shown.map((probability, i) => {
    const figure = tagged(CLASSES[i], `${Math.round(100 * probability)} %`, colours);
    figure.classList.toggle("unlikely", probability < 0.05);
    return figure;
  }));
}

export function drawGroups({ groups, colours }, onPick) {
  $("groups").replaceChildren(...groups.map((group) => {
    const done = group.labelled === group.count ? " ✓" : "";
    const caption = `${group.count.toLocaleString("en")}${group.mixed ? " mixed" : ""}${done}`;
    const waves = group.waves.map((wave) => ({ wave, colour: colours[group.class], width: 1 }));
    const button = element("button", { onclick: () => onPick(group) },
      overlay(waves, Math.max(0.35, 1 / waves.length)), tagged(group.class, caption, colours));
    button.dataset.group = group.number;
    return button;
  }));
}

export function markGroups(picked, holding) {
  for (const button of $("groups").children) {
    const number = Number(button.dataset.group);
    button.ariaPressed = number === picked;
    button.classList.toggle("holds", number === holding);
    if (number === picked) button.scrollIntoView({ block: "nearest" });
  }
}

export function drawProgress({ changes, recent, settled, labelled }) {
  const latest = changes.slice(-recent), sum = latest.reduce((a, b) => a + b, 0);
  document.body.classList.toggle("settled", settled);
  $("settled").replaceChildren(
    element("b", {}, `${settled ? "Settled" : "Learning"} · ${count(labelled, "beat")} labelled`),
    changes.length
      ? `The last ${count(latest.length, "label")} changed ${count(sum, "other beat")}.${settled ? " More will do little." : ""}`
      : "Each label also corrects the beats that are like it.",
  );
  const shown = changes.slice(-60), first = changes.length - shown.length + 1;
  const scale = (number) => Math.log1p(number) + 0.08, marks = [0, 3, 10, 30, 100, 1000, 10000];
  const colour = (_, i) => (i < shown.length - recent ? "#aab4c0" : settled ? "#1b8a56" : "#1f63b0");
  return Plotly.react($("changes"), [{ type: "bar", x0: first, dx: 1, y: shown.map(scale), marker: { color: shown.map(colour) } }], {
    margin: { l: 36, r: 4, t: 6, b: 20 }, font: FONT, bargap: 0.25,
    xaxis: { range: [first - 0.6, first + Math.max(20, shown.length)], zeroline: false, nticks: 6 },
    yaxis: {
      range: [0, scale(Math.max(30, ...shown)) + 0.2], tickvals: marks.map(scale), ticktext: marks.map(String),
      gridcolor: "#eef1f4", zeroline: false,
    },
  }, STILL);
}

function tagged(kind, text, colours) {
  const tag = element("span", {}, element("b", {}, kind), text);
  tag.style.setProperty("--colour", colours[kind]);
  return tag;
}

/** Draw waves over each other, as large as fits but no larger than an ordinary beat would be. */
function overlay(lines, opacity = 1) {
  const svg = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const heights = lines.flatMap(({ wave }) => wave), high = Math.max(...heights), low = Math.min(...heights);
  const size = 1.12 * Math.max(high - low, 70);
  const viewBox = `0 ${-(high + low + size) / 2} ${lines[0].wave.length - 1} ${size}`;
  const picture = svg("svg", { viewBox, preserveAspectRatio: "none", "stroke-opacity": opacity });
  picture.append(...lines.map(({ wave, colour, width }) =>
    svg("polyline", { points: wave.map((y, x) => `${x},${-y}`).join(" "), stroke: colour, "stroke-width": width })));
  return picture;
}
