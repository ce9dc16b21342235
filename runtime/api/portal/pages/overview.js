import { seesAll, session } from "../api.js";
import { chart } from "../chart.js";
import { fill, h } from "../dom.js";
import { clip, compact, counted, latency, moment, number } from "../format.js";
import { live } from "../live.js";
import { rollup } from "../rollup.js";
import { address } from "../route.js";
import { badge, card, empty, heading, instanceTable, shares, table } from "../widgets.js";
import { logTable } from "./logs.js";

const MOST_STALLED = 5;
const MOST_PROCESSES = 12;
const MOST_WARNINGS = 5;

const CHARTS = [
  {
    title: "Rate",
    unit: "per second",
    format: compact,
    floor: 2,
    series: [
      { key: "steps", label: "steps", tone: "accent" },
      { key: "requests", label: "requests", tone: "second" },
    ],
  },
  {
    title: "Latency",
    unit: "of start, call, send and query",
    format: latency,
    floor: 0.001,
    series: [
      { key: "p50", label: "median", tone: "accent" },
      { key: "p99", label: "99th percentile", tone: "second" },
    ],
  },
  {
    title: "Faults",
    unit: "per second",
    format: compact,
    floor: 2,
    series: [
      { key: "faults", label: "faults", tone: "suspended" },
      { key: "stalls", label: "stalls", tone: "stalled" },
      { key: "errors", label: "failed requests", tone: "second" },
    ],
  },
];

function tiles({ total, by_status }) {
  const tile = (label, status, count = 0) =>
    h(
      "a.card.tile",
      { href: address("search", "", { status }), "data-tone": count ? status : "none" },
      h("span", label),
      h("strong", number(count)),
    );
  return [
    tile("Live instances", "live", total),
    tile("Running", "running", by_status.running),
    tile("Suspended", "suspended", by_status.suspended),
    tile("Stalled", "stalled", by_status.stalled),
  ];
}

function processes({ total, by_process, by_version }) {
  if (total === 0) return empty("No instance is live. ", h("a", { href: address("send") }, "Start one"), ".");
  const rows = Object.entries(by_process).sort(([, a], [, b]) => b - a);
  const versions = ([process]) =>
    Object.keys(by_version)
      .filter((key) => key.startsWith(`${process}@`))
      .map((key) => Number(key.slice(process.length + 1)))
      .sort((a, b) => b - a)
      .slice(0, 4)
      .map((version) =>
        h("a.chip", { href: address("search", "", { process, version, status: "live" }) }, `v${version}`),
      );
  return [
    table(rows.slice(0, MOST_PROCESSES), [
      ["Process", ([process]) => h("a.path", { href: address("search", "", { process, status: "live" }) }, process)],
      ["Versions", (row) => h("span.chips", versions(row))],
      ["Share", ([, count]) => shares([["accent", count]], total), "wide optional"],
      ["Live", ([, count]) => number(count), "figure"],
    ]),
    rows.length > MOST_PROCESSES && h("footer.muted", `and ${number(rows.length - MOST_PROCESSES)} more`),
  ];
}

function charts(signal, subtitle) {
  const all = CHARTS.map(chart);
  const [region, scope] = [h("div.charts"), h("p.muted.scope", { hidden: true })];
  live(
    signal,
    region,
    (ask) => ask("statistics"),
    ({ recent, started, workers, resident, node }) => {
      for (const { show } of all) show(recent);
      if (region.firstChild !== all[0].element)
        fill(
          region,
          all.map(({ element }) => element),
        );
      fill(
        subtitle,
        node ? `This node, ${clip(node)}, started ` : "Started ",
        moment(started),
        ` · ${counted(workers, "worker")} · ${number(resident)} in memory`,
      );
      if (!node || !scope.hidden) return;
      scope.hidden = false;
      const cluster = h("a", { href: address("nodes") }, "all nodes");
      fill(scope, `The charts are of ${clip(node)} alone. The rest of this page is of `, cluster, ".");
    },
  );
  return [scope, region];
}

// Finding the stalled reads every row, so the roll-up is asked first whether there are any.
async function loadStalled(ask) {
  const { instances } = await ask("summary");
  return instances.by_status.stalled ? ask("list", { status: "stalled", limit: MOST_STALLED }) : [];
}

export function overviewPage({ signal }) {
  const subtitle = h("span", seesAll() ? "\u00a0" : `Of ${session.path} and all below it`);
  const [health, byProcess, reported] = [h("span"), h("div"), h("div")];
  const stalled = live(signal, h("div"), loadStalled, (rows) =>
    rows.length ? instanceTable(rows) : empty("Nothing is stalled."),
  );
  const counts = live(
    signal,
    h("div.tiles"),
    (ask) => ask("summary"),
    (summary) => {
      const stuck = summary.instances.by_status.stalled;
      fill(health, stuck ? badge("stalled", `${number(stuck)} stalled`) : badge("running", "healthy"));
      fill(byProcess, processes(summary.instances));
      fill(
        reported,
        rollup(summary) ??
          empty("What instances pass to ", h("code", "self:report"), " and ", h("code", "self:count"), " shows here."),
      );
      return tiles(summary.instances);
    },
  );
  const memory = new Map();
  const warnings = live(
    signal,
    h("div"),
    (ask) => ask("logs", { level: "warn", limit: MOST_WARNINGS }),
    (entries) => logTable(entries, memory),
  );
  const all = (page, options) => h("a", { href: address(page, "", options) }, "See all");
  return [
    heading(["Overview", health], subtitle),
    counts,
    seesAll() && charts(signal, subtitle),
    h(
      "div.columns",
      h("div.stack", card("Stalled", stalled, all("search", { status: "stalled" })), card("Processes", byProcess)),
      card("Roll-up", reported, h("a", { href: address("tree") }, "Open the tree")),
    ),
    card("Latest warnings", warnings, all("logs", { level: "warn" })),
  ];
}
