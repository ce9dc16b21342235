// A line chart of the `recent` points of `statistics`.
import { fill, h, svg } from "./dom.js";
import { clock, span } from "./format.js";

const LEAST_SECONDS = 30;

/** The least of 1, 2, 4, 6, 8, 10, 20... that holds the value, so that its half is round too. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value * 0.999);
}

/** Each series is { key, label, tone }. `floor` is the least height of the axis. Returns { element, show }. */
export function chart({ title, unit, series, format, floor }) {
  const legend = h("div.legend");
  const axis = h("div.axis");
  const lines = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" });
  const cursor = h("div.cursor", { hidden: true });
  const times = h("div.times");
  const plot = h("div.plot", lines, cursor);
  const caption = h("span.muted", unit);
  let points = [];
  let seconds = LEAST_SECONDS;
  let pointer = null; // From 0 to 100, while it is over the plot.

  const across = (point) => 100 - (100 * (points.at(-1).time - point.time)) / seconds;

  function showLegend() {
    const distance = (point) => Math.abs(across(point) - pointer);
    const pointed = pointer !== null && points.toSorted((a, b) => distance(a) - distance(b))[0];
    const point = pointed || points.at(-1);
    cursor.hidden = !pointed;
    if (pointed) cursor.style.left = `${across(pointed)}%`;
    caption.textContent = pointed ? `at ${clock(pointed.time)}` : unit;
    const figure = (key) => (point?.[key] === undefined ? "–" : format(point[key]));
    fill(
      legend,
      series.map(({ key, label, tone }) => h("div", { "data-tone": tone }, h("strong", figure(key)), h("span", label))),
    );
  }

  // A point with no value, as for latency without requests, leaves a gap.
  function draw({ key, tone }, top) {
    const runs = [[]];
    for (const point of points) {
      if (point[key] === undefined) runs.push([]);
      else runs.at(-1).push([across(point), 100 - (100 * point[key]) / top]);
    }
    const shapes = (run) => [
      svg("path.area", { d: `M${run[0][0]},100L${run.join("L")}V100Z` }),
      svg("path.line", { d: `M${run[0]}L${run.join("L")}` }),
    ];
    return svg("g", { "data-tone": tone }, runs.filter((run) => run.length).map(shapes));
  }

  function show(recent) {
    points = recent;
    seconds = Math.max(LEAST_SECONDS, points.length && points.at(-1).time - points[0].time);
    const top = ceiling(Math.max(floor, ...points.flatMap((point) => series.map(({ key }) => point[key] ?? 0))));
    fill(
      axis,
      [top, top / 2].map((value) => h("span", format(value))),
      h("span", "0"),
    );
    fill(
      lines,
      series.toReversed().map((one) => draw(one, top)),
    );
    fill(times, h("span", `${span(Math.round(seconds / 10) * 10)} ago`), h("span", "now"));
    showLegend();
  }

  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    pointer = (100 * (event.clientX - box.left)) / box.width;
    showLegend();
  });
  plot.addEventListener("pointerleave", () => {
    pointer = null;
    showLegend();
  });
  const element = h(
    "section.card.chart",
    h("header", h("h2", title), caption),
    legend,
    h("div.frame", axis, plot, times),
  );
  return { element, show };
}
