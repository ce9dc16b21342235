// Instances under their parents. A branch is read when it is opened, one page of it at a time.
import { session } from "../api.js";
import { fill, h, whenChanged } from "../dom.js";
import { clip, number } from "../format.js";
import { live } from "../live.js";
import { rollupLine } from "../rollup.js";
import { address, segmentOf } from "../route.js";
import { badge, button, empty, filters, heading, LIVE, pathLink, trail, troubles } from "../widgets.js";

const PAGE = 25;

const opened = new Set(); // Paths. They are still open on coming back from an instance.
const byName = new Intl.Collator("en", { numeric: true });

function rowCells(row, summary) {
  const below = summary && summary.instances.total - 1;
  const others = summary && {
    ...summary.instances.by_status,
    [row.status]: summary.instances.by_status[row.status] - 1,
  };
  return [
    h("span.rollup", summary && rollupLine(summary)),
    h(
      "span.below",
      below > 0 && [
        troubles(row.path, others),
        h("a.muted", { href: address("tree", row.path) }, `${number(below)} below`),
      ],
    ),
    h("span.version", `v${row.version}`),
    h("span.status", badge(row.status)),
  ];
}

/** Returns { element, show(row, summary), close }. */
function node(path, tree) {
  const label = `What is below ${clip(segmentOf(path))}`;
  const twisty = h("button.twisty", { type: "button", "aria-label": label, onclick: () => setOpen(!closing) });
  const cells = h("span.cells");
  const element = h("li", h("div.row", twisty, pathLink(path, segmentOf(path)), cells));
  const gone = new AbortController();
  let closing = null;

  function setOpen(open) {
    closing?.abort();
    element.children[1]?.remove();
    closing = open ? new AbortController() : null;
    opened[open ? "add" : "delete"](path);
    twisty.setAttribute("aria-expanded", open);
    if (open)
      element.append(branch(path, { ...tree, signal: AbortSignal.any([tree.signal, gone.signal, closing.signal]) }));
  }
  setOpen(opened.has(path));

  const show = whenChanged((row, summary) => {
    twisty.disabled = !closing && !tree.withEnded && !(summary?.instances.total > 1);
    fill(cells, rowCells(row, summary));
  });
  return { element, show, close: () => gone.abort() };
}

function withSummaries(ask, rows) {
  const summaryOf = (row) => ask("summary", { path: row.path }).catch(() => null); // It may just have ended.
  return Promise.all(rows.map(async (row) => [row, LIVE.includes(row.status) ? await summaryOf(row) : null]));
}

/** Keeps the nodes that are still there, and so what is open below them, and where the keyboard is. */
function nodeList(tree) {
  const list = h("ul");
  let nodes = new Map();
  function show(rows) {
    const old = nodes;
    nodes = new Map(rows.map(([{ path }]) => [path, old.get(path) ?? node(path, tree)]));
    for (const [path, { element, close }] of old) {
      if (nodes.has(path)) continue;
      close();
      element.remove();
    }
    rows.forEach(([row, summary], index) => {
      const { element, show } = nodes.get(row.path);
      show(row, summary);
      if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    });
  }
  return { list, show };
}

function branch(path, tree) {
  const region = h("div.branch", h("p.empty", "Loading…"));
  const { list, show } = nodeList(tree);
  const footer = h("div.paging");
  const starts = []; // The `after` of each page that was turned to.
  let turning;

  const showFooter = whenChanged((count, next, page) => {
    const first = page * PAGE;
    const turn = (label, change) => button(label, () => read(change), "small");
    const tools = [
      h("span.muted", `${number(first + 1)}–${number(first + count)}`),
      page > 0 && turn("Previous", () => starts.pop()),
      next && turn("Next", () => starts.push(next)),
      h("a", { href: address("search", "", { path }) }, "Search here"),
    ];
    fill(footer, page || next ? tools : count === 0 && empty(tree.withEnded ? "Nothing here." : "Nothing live here."));
  });

  async function load(ask) {
    const status = !tree.withEnded && "live";
    const found = await ask("list", { path, depth: 1, status, limit: PAGE + 2, after: starts.at(-1) });
    const rows = found.filter((row) => row.path !== path);
    const next = rows.length > PAGE && rows[PAGE - 1].path;
    const page = rows.slice(0, PAGE).sort((a, b) => byName.compare(a.path, b.path));
    return { rows: await withSummaries(ask, page), next };
  }

  function read(change) {
    change?.();
    turning?.abort();
    turning = new AbortController();
    live(AbortSignal.any([tree.signal, turning.signal]), region, load, ({ rows, next }) => {
      if (!list.parentNode) fill(region, list, footer);
      show(rows);
      showFooter(rows.length, next, starts.length);
    });
  }
  read();
  return region;
}

function top(path, tree) {
  opened.add(path);
  const { list, show } = nodeList(tree);
  const region = h("div");
  const load = async (ask) => withSummaries(ask, await ask("list", { path, limit: 1 }));
  return live(tree.signal, region, load, (rows) => {
    if (rows[0]?.[0].path !== path) return empty(`There is no instance at ${clip(path)}.`);
    show(rows);
    return list.parentNode ? undefined : list;
  });
}

function onkeydown(event) {
  const row = event.target.closest(".row");
  if (!row || event.altKey || !event.key.startsWith("Arrow")) return;
  event.preventDefault();
  const rows = [...event.currentTarget.querySelectorAll(".row")];
  const twisty = row.firstChild;
  const isOpen = twisty.getAttribute("aria-expanded") === "true";
  if (event.key === (isOpen ? "ArrowLeft" : "ArrowRight")) return twisty.click();
  const parent = row.parentNode.parentNode.closest("li")?.firstChild;
  const target = event.key === "ArrowLeft" ? parent : rows[rows.indexOf(row) + (event.key === "ArrowUp" ? -1 : 1)];
  target?.querySelector("a").focus();
}

export function treePage({ subject, options, signal }) {
  const path = subject || session.path;
  const tree = { signal, withEnded: Boolean(options.ended) };
  const ended = h(
    "label.check",
    h("input", { type: "checkbox", name: "ended", checked: tree.withEnded }),
    "Show ended",
  );
  const titles = h(
    "div.titles",
    { "aria-hidden": "true" },
    h("span", "Instance"),
    h(
      "span.cells",
      h("span.rollup", "Roll-up"),
      h("span.below", "Subtree"),
      h("span.version", "Version"),
      h("span.status", "Status"),
    ),
  );
  return [
    subject && trail(subject, "tree"),
    heading(
      subject ? clip(segmentOf(subject)) : "Tree",
      "Each row sums up all that is below it.",
      filters("tree", subject, ended),
    ),
    h("section.card.tree", { onkeydown }, titles, path === "/" ? branch(path, tree) : top(path, tree)),
  ].filter(Boolean);
}
