// The difference between two versions, line by line.
import { h } from "./dom.js";
import { counted } from "./format.js";
import { codeLine, linesOf } from "./source.js";
import { moreButton } from "./value.js";
import { empty } from "./widgets.js";

const CONTEXT = 3;
const ROWS = 1000;
const MOST_CELLS = 16e6; // Beyond this the changed stretch shows as removed, and then added.

/** Gives common(i, j): the length of the longest common subsequence of what follows a[i] and b[j]. */
function commonLengths(a, b) {
  const width = b.length + 1;
  if (a.length * b.length > MOST_CELLS) return () => 0;
  const lengths = new Uint16Array((a.length + 1) * width);
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1, at = i * width + j; j >= 0; j--, at--) {
      lengths[at] = a[i] === b[j] ? lengths[at + width + 1] + 1 : Math.max(lengths[at + width], lengths[at + 1]);
    }
  }
  return (i, j) => lengths[i * width + j];
}

/** Every line of both, in order, as { text, before, after }: its numbers on the sides that have it. */
function align(a, b) {
  let head = 0;
  let tail = 0;
  const shorter = Math.min(a.length, b.length);
  while (head < shorter && a[head] === b[head]) head++;
  while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const [aEnd, bEnd] = [a.length - tail, b.length - tail];
  const common = commonLengths(a.slice(head, aEnd), b.slice(head, bEnd));
  const rows = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    const [aLeft, bLeft] = [i < aEnd, j < bEnd];
    if (aLeft === bLeft && a[i] === b[j]) rows.push({ text: a[i], before: ++i, after: ++j });
    else if (aLeft && (!bLeft || common(i + 1 - head, j - head) >= common(i - head, j + 1 - head)))
      rows.push({ text: a[i], before: ++i });
    else rows.push({ text: b[j], after: ++j });
  }
  return rows;
}

const isChange = (row) => !row.before || !row.after;

/** Far from any change, each stretch of lines becomes one { skipped }. */
function withoutFarLines(rows) {
  const kept = [];
  rows.forEach((row, index) => {
    if (rows.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some(isChange)) kept.push(row);
    else if (kept.at(-1)?.skipped) kept.at(-1).skipped++;
    else kept.push({ skipped: 1 });
  });
  return kept;
}

function rowView({ text, before, after, skipped }) {
  if (skipped) return h("div.line.skipped", counted(skipped, "unchanged line"));
  const [tone, sign] = !before ? ["added", "+"] : !after ? ["removed", "−"] : [null, ""];
  return h(
    "div.line",
    { "data-tone": tone },
    h("span.gutter", before),
    h("span.gutter", after),
    h("span.sign", sign),
    codeLine(text),
  );
}

function fileDiff(name, before, after) {
  const all = align(linesOf(before), linesOf(after));
  const rows = withoutFarLines(all);
  const batch = (from, to) => rows.slice(from, to).map(rowView);
  const list = h("div.lines", batch(0, ROWS));
  const tally = (tone, sign, side) => h("span", { "data-tone": tone }, sign, all.filter((row) => !row[side]).length);
  const more = moreButton(list, { shown: ROWS, total: rows.length, size: ROWS, noun: ["line"], batch });
  return [
    h("div.file", h("span", name), tally("added", "+", "before"), tally("removed", "−", "after")),
    h("div.source", { tabindex: 0, role: "group", "aria-label": `Changes in ${name}` }, list, more),
  ];
}

/** Both are what `source` gives. */
export function diffView(before, after) {
  const names = [...new Set([...Object.keys(before.files), ...Object.keys(after.files)])].sort();
  const changed = names.filter((name) => before.files[name] !== after.files[name]);
  if (changed.length === 0) return empty("These versions have the same source.");
  return changed.map((name) => fileDiff(name, before.files[name], after.files[name]));
}
