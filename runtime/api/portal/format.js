// Numbers, times and long texts, for people.
import { h } from "./dom.js";

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Intl takes a text as an exact decimal, so an integer past 2^53 keeps its digits. */
export const number = (value = 0) => plain.format(String(value));
export const compact = (value) => brief.format(Number(value));
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export function latency(seconds) {
  return seconds > 0 && seconds < 1 ? `${compact(seconds * 1000)} ms` : `${compact(seconds)} s`;
}

export function span(seconds) {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");

function fromNow(seconds) {
  const ahead = seconds - Date.now() / 1000;
  if (Math.abs(ahead) < 2) return "now";
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

/** "3 min ago", which `updateMoments` keeps true. */
export function moment(seconds) {
  const title = new Date(seconds * 1000).toLocaleString("en-GB", { timeZoneName: "short" });
  return h("time", { "data-seconds": seconds, title }, fromNow(seconds));
}

export function updateMoments() {
  for (const time of document.querySelectorAll("time[data-seconds]")) {
    const text = fromNow(Number(time.dataset.seconds));
    if (time.textContent !== text) time.textContent = text;
  }
}

/** Anything that is no text, such as a table that was raised as a message, shows as JSON. */
export function clip(value, most = 300) {
  const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  return text.length > most ? `${text.slice(0, most)}…` : text;
}
