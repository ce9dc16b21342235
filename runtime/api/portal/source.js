// Lua source, with line numbers, colours and marked lines.
import { fill, h } from "./dom.js";
import { clip } from "./format.js";
import { moreButton } from "./value.js";

const LINES = 1000;
const MOST_COLOURED = 500; // Characters in a line.

const TOKEN = new RegExp(
  [
    /(?<comment>--.*)/,
    /(?<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')/,
    /(?<number>\b(?:\d[\w.]*|nil|true|false)\b)/,
    /(?<keyword>\b(?:and|break|do|else|elseif|end|for|function|goto|if|in)\b)/,
    /(?<word>\b(?:local|not|or|repeat|return|then|until|while)\b)/,
    /\w+|./,
  ]
    .map((part) => part.source)
    .join("|"),
  "gs",
);

/** Line ends as Lua counts them. */
export const linesOf = (text) => (text ? text.replace(/\r?\n$/, "").split(/\r\n|\n\r|\n|\r/) : []);

/** Each line is coloured by itself, so the inside of a long string or comment may look like code. */
export function codeLine(text) {
  if (text.length > MOST_COLOURED) return h("code", clip(text, 4 * MOST_COLOURED));
  const code = h("code");
  for (const { 0: token, groups } of text.matchAll(TOKEN)) {
    const kind = Object.keys(groups).find((name) => groups[name]);
    code.append(kind ? h(`span.${kind}`, token) : token);
  }
  code.normalize();
  return code;
}

/** { file, line } for a text that begins with "order.lua:17", or else null. */
export function placeIn(text) {
  const found = typeof text === "string" && /^(.{1,500}?\.lua):(\d+)/.exec(text);
  return found ? { file: found[1], line: Number(found[2]) } : null;
}

function fileView(text, marks) {
  const lines = linesOf(text);
  const row = (line, number) => {
    const mark = marks.find((one) => one.line === number);
    const note = mark && h("span.note", `↑ ${mark.label}`);
    return h("div.line", { "data-tone": mark?.tone }, h("span.gutter", number), h("div", codeLine(line), note));
  };
  const batch = (from, to) => lines.slice(from, to).map((line, offset) => row(line, from + offset + 1));
  const first = Math.max(0, (marks[0]?.line ?? 0) - LINES / 2);
  const list = h("div.lines", batch(first, first + LINES));
  const more = moreButton(list, { shown: first + LINES, total: lines.length, size: LINES, noun: ["line"], batch });
  const view = h("div.source", { tabindex: 0, role: "group", "aria-label": "Source" }, list, more);
  requestAnimationFrame(() => {
    const marked = list.children[(marks[0]?.line ?? 1) - first - 1];
    if (marked) view.scrollTop = marked.offsetTop - view.clientHeight / 2;
  });
  return view;
}

/** `source` is what that operation gives. Each mark is { file, line, tone, label }; the first is in view. */
export function sourceView(source, marks = []) {
  const known = marks.filter((mark) => Object.hasOwn(source.files, mark.file));
  const region = h("div");
  function show(shown) {
    const tab = (file) =>
      h("button", { type: "button", "aria-pressed": String(file === shown), onclick: () => show(file) }, file);
    const own = known.filter((mark) => mark.file === shown);
    fill(region, h("div.tabs", Object.keys(source.files).map(tab)), fileView(source.files[shown], own));
  }
  show(known[0]?.file ?? source.entry);
  return region;
}
