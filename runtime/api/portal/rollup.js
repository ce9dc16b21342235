// What `summary` gives: reported values and counts.
import { h } from "./dom.js";
import { clip, compact, number } from "./format.js";
import { shares, table } from "./widgets.js";

const MOST_NAMES = 24;
const MOST_TEXTS = 6;

const FIGURES = ["sum", "min", "max", "count"];

// Numbers and texts may be reported under one name.
const isSpread = (value) => FIGURES.every((part) => part in value);
const textsOf = (value) => Object.entries(value).filter(([text]) => !isSpread(value) || !FIGURES.includes(text));
const largestFirst = (value) => textsOf(value).sort(([, a], [, b]) => b - a);

function tally(name, counts) {
  const sorted = largestFirst(counts);
  const total = sorted.reduce((sum, [, count]) => sum + count, 0);
  const row = ([text, count]) => [
    h("span", clip(text, 60)),
    shares([["accent", count]], total),
    h("span.figure", number(count)),
  ];
  const left = sorted.length - MOST_TEXTS;
  return h(
    "div.tally",
    h("h3", clip(name, 60)),
    sorted.slice(0, MOST_TEXTS).map(row),
    left > 0 && h("p.muted", `and ${number(left)} more`),
  );
}

function spreads(rows) {
  const column = (title, figure) => [title, ([, spread]) => number(figure(spread)), "figure"];
  return table(rows, [
    ["Reported", ([name]) => clip(name, 60), "wide"],
    column("Sum", (spread) => spread.sum),
    column("Min", (spread) => spread.min),
    column("Mean", (spread) => Number((spread.sum / spread.count).toFixed(2))),
    column("Max", (spread) => spread.max),
  ]);
}

/** Null if nothing is reported or counted. */
export function rollup(summary) {
  const allValues = Object.entries(summary.values);
  const allCounts = Object.entries(summary.counts);
  if (allValues.length + allCounts.length === 0) return null;
  const values = allValues.slice(0, MOST_NAMES);
  const counts = allCounts.slice(0, MOST_NAMES);
  const numbers = values.filter(([, value]) => isSpread(value));
  const left = allValues.length + allCounts.length - values.length - counts.length;
  return [
    counts.length > 0 &&
      h(
        "dl.facts",
        counts.map(([name, total]) => h("div", h("dt", clip(name, 60)), h("dd", number(total)))),
      ),
    values.filter(([, value]) => textsOf(value).length).map(([name, texts]) => tally(name, texts)),
    numbers.length > 0 && spreads(numbers),
    left > 0 && h("footer.muted", `The summary operation gives ${number(left)} more.`),
  ];
}

/** The first few, on one line. */
export function rollupLine({ values, counts }) {
  const describe = (value) => {
    if (isSpread(value)) return compact(value.sum);
    const texts = largestFirst(value);
    if (texts.length === 1 && texts[0][1] === 1) return clip(texts[0][0], 24);
    const shown = texts.slice(0, 2).map(([text, count]) => `${compact(count)} ${clip(text, 24)}`);
    return shown.join(", ") + (texts.length > 2 ? ", …" : "");
  };
  const pairs = [
    ...Object.entries(values)
      .slice(0, 3)
      .map(([name, value]) => [name, describe(value)]),
    ...Object.entries(counts)
      .slice(0, 2)
      .map(([name, total]) => [name, compact(total)]),
  ];
  return pairs.map(([name, text]) => h("span", h("span.muted", clip(name, 24)), " ", text));
}
