// Shows a value of any size: only what has been opened is built, and that in batches.
import { Exact } from "./api.js";
import { fill, h } from "./dom.js";
import { clip, counted, number } from "./format.js";

const ENTRIES = 100;
const FIRST_CHARACTERS = 400;
const CHARACTERS = 20000;
const OPEN_UP_TO = 12; // A table with no more entries starts open, near the top.

const isTable = (value) => typeof value === "object" && value !== null && !(value instanceof Exact);

/** Appends `total` things to `parent`, from `shown` on, one batch at each press of a button. */
export function moreButton(parent, { shown, total, size, noun, batch }) {
  const label = () => `Show more (${counted(total - shown, ...noun)} left)`;
  const button = h("button.more", { type: "button" }, label());
  button.addEventListener("click", () => {
    parent.append(...batch(shown, Math.min(shown + size, total)));
    shown += size;
    if (shown < total) button.textContent = label();
    else button.remove();
  });
  return shown < total && button;
}

function leaf(value) {
  if (typeof value !== "string") return h(value === null ? "span.muted" : "span.number", String(value));
  if (value.length <= FIRST_CHARACTERS) return h("span.string", `"${value}"`);
  const text = h("span.string", `"${value.slice(0, FIRST_CHARACTERS)}`);
  const batch = (from, to) => [value.slice(from, to) + (to === value.length ? '"' : "")];
  const rest = { shown: FIRST_CHARACTERS, total: value.length, size: CHARACTERS, noun: ["character"], batch };
  return [text, moreButton(text, rest)];
}

/** A value on one short line. It looks at no more of it than that takes. */
export function preview(value, room = 80) {
  if (!isTable(value)) return clip(JSON.stringify(typeof value === "string" ? clip(value, room) : value), room + 3);
  const isList = Array.isArray(value);
  let text = "";
  for (const key of isList ? value.keys() : Object.keys(value)) {
    if (text) text += ", ";
    if (text.length >= room) return isList ? `[${text}…]` : `{${text}…}`;
    if (!isList) text += `${clip(key, 40)}: `;
    text += preview(value[key], Math.max(room - text.length - 2, 0));
  }
  return isList ? `[${text}]` : `{${text}}`;
}

// Lists count from 1, as in Lua.
function entries(table, keys, trail, memory) {
  const total = (keys ?? table).length;
  const list = h("div");
  const batch = (from, to) => {
    memory.set(`${trail}#`, to);
    return Array.from({ length: to - from }, (_, offset) => {
      const key = keys ? keys[from + offset] : from + offset;
      const label = h("span.key", keys ? clip(key, 200) : number(key + 1));
      return entry(label, table[key], [...trail, key], memory);
    });
  };
  const shown = Math.min(memory.get(`${trail}#`) ?? ENTRIES, total);
  list.append(...batch(0, shown));
  return [list, moreButton(list, { shown, total, size: ENTRIES, noun: ["entry", "entries"], batch })];
}

function entry(label, value, trail, memory, mayStartOpen = trail.length === 1) {
  if (!isTable(value)) return h("div.entry", label, leaf(value));
  const keys = Array.isArray(value) ? null : Object.keys(value);
  const size = (keys ?? value).length;
  if (size === 0) return h("div.entry", label, h("span.muted", keys ? "{}" : "[]"));
  const name = String(trail);
  const body = h("div.entries");
  const count = counted(size, keys ? "key" : "item");
  const gist = h("span.gist", size > OPEN_UP_TO ? count : preview(value));
  const summary = h("summary", { "data-key": name }, label, gist, h("span.size", count));
  const details = h("details", { open: memory.get(name) ?? (mayStartOpen && size <= OPEN_UP_TO) }, summary, body);
  const build = () => details.open && !body.firstChild && fill(body, entries(value, keys, trail, memory));
  details.addEventListener("toggle", () => {
    memory.set(name, details.open);
    build();
  });
  build();
  return details;
}

/** `memory` holds what is open, so that it stays so when a later value is shown with the same one. */
export function valueView(value, memory = new Map()) {
  if (!isTable(value)) return h("div.value", leaf(value ?? null));
  const keys = Array.isArray(value) ? null : Object.keys(value);
  const isEmpty = (keys ?? value).length === 0;
  return h("div.value", isEmpty ? h("span.muted", preview(value)) : entries(value, keys, [], memory));
}

/** The same, folded into one line. `name` tells it from the others that share its memory. */
export function valueLine(value, name, memory = new Map()) {
  return value !== undefined && h("div.value.folded", entry(null, value, [name], memory, false));
}
