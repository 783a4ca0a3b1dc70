// What every part of the page uses. Text goes in as text, never as markup.

export const CLASSES = [..."NSVFQ"];
export const STILL = { staticPlot: true, responsive: true };
export const FONT = { family: "system-ui, sans-serif", size: 11, color: "#5b6775" };
export const $ = (id) => document.getElementById(id);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The review has stopped. Your labels are saved: run it again to go on.");
  });
  if (response.ok) return response.json();
  throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body = {}) =>
  request(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** Spell seconds from the recording's start as h:mm:ss. */
export function clock(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  const two = (value, decimals = 0) => (value < 10 ? "0" : "") + value.toFixed(decimals);
  return `${Math.floor(rounded / 3600)}:${two(Math.floor(rounded / 60) % 60)}:${two(rounded % 60, digits)}`;
}
