import { deadLettersButton } from "../actions.js";
import { may, seesAll } from "../api.js";
import { h } from "../dom.js";
import { clip, compact, counted, number, span } from "../format.js";
import { live } from "../live.js";
import { address } from "../route.js";
import { valueLine, valueView } from "../value.js";
import { badge, belowFilter, card, empty, heading, pager, pathText, table } from "../widgets.js";

const PAGE = 100;
const MOST_MESSAGES = 20;
const DEAD_LETTERS = "/queue:dead";

/** Gives rows with `rates`, a second, of the totals since the call before. */
function meter() {
  let before = new Map();
  let then;
  return async (ask, options) => {
    const rows = await ask("queues", options);
    const now = performance.now();
    const rate = (row, total) => {
      const grown = row[total] - before.get(row.path)?.[total];
      return grown >= 0 ? (1000 * grown) / (now - then) : undefined;
    };
    const rated = rows.map((row) => ({ ...row, rates: [rate(row, "received"), rate(row, "finished")] }));
    before = new Map(rows.map((row) => [row.path, row]));
    then = now;
    ask.derive(rated.map((row) => row.rates));
    return rated;
  };
}

const shown = (value, format = number) => (value === undefined ? "–" : format(value));
const queueLink = (path) => h("a.path", { href: address("queues", path) }, pathText(path));

const FIGURES = [
  ["Depth", (row) => shown(row.depth)],
  ["Unfinished", (row) => shown(row.unfinished), "optional"],
  ["Oldest", (row) => shown(row.oldest, span), "optional"],
  ["In/s", (row) => shown(row.rates[0], compact), "optional"],
  ["Out/s", (row) => shown(row.rates[1], compact), "optional"],
  ["Consumers", (row) => number(row.consumers), "optional"],
  ["Dead letters", (row) => (row.dead > 0 ? h("strong.bad", number(row.dead)) : shown(row.dead))],
];

function queueTable(rows) {
  const name = (row) => [queueLink(row.path), row.status !== "running" && [" ", badge(row.status)]];
  return table(rows, [["Path", name, "wide"], ...FIGURES]);
}

function messageTable(messages, memory) {
  if (messages.length === 0) return empty("No message waits.");
  const part = (key) => (message) => valueLine(message[key], `${key} ${message.id}`, memory);
  const columns = [
    ["Name", (message) => h("strong", clip(message.name))],
    ["Payload", part("payload"), "half"],
    ["Headers", part("headers"), "half"],
  ];
  return table(messages, columns, "stacked");
}

function queuePage(path, signal) {
  const [measure, memory, ofProperties] = [meter(), new Map(), new Map()];
  async function load(ask) {
    const rows = await measure(ask, { path, limit: PAGE });
    const own = rows.find((row) => row.path === path);
    const messages = own?.process === "queue" && (await ask("peek", { path, max: MOST_MESSAGES }));
    return [own, rows.filter((row) => row !== own), messages];
  }
  function draw([own, below, messages]) {
    if (!own) return h("section.card", empty("There is no such queue or topic."));
    const facts = FIGURES.map(([label, figure]) => h("div", h("dt", label), h("dd", figure(own))));
    const mayReturn = path === DEAD_LETTERS && own.depth > 0 && may("admin");
    return [
      h("dl.card.facts", facts),
      card("Properties", valueView(own.properties, ofProperties)),
      messages && card("Next messages", messageTable(messages, memory), mayReturn && deadLettersButton(path)),
      below.length > 0 && card("Subscriptions", queueTable(below)),
    ];
  }
  return [
    heading(h("span.path", pathText(path)), null, h("a.button", { href: address("instance", path) }, "Instance")),
    live(signal, h("div.stack"), load, draw),
  ];
}

export function queuesPage({ subject, options, signal }) {
  if (subject) return queuePage(subject, signal);
  const measure = meter();
  const load = (ask) =>
    Promise.all([
      measure(ask, { path: options.path, after: options.after, limit: PAGE }),
      seesAll() ? ask("queues", { path: DEAD_LETTERS }) : [],
    ]);
  const draw = ([rows, [dead]]) => [
    dead?.depth > 0 && h("p.error", h("strong", counted(dead.depth, "dead letter")), " in ", queueLink(DEAD_LETTERS)),
    h("section.card", rows.length ? queueTable(rows) : empty("No queues or topics.")),
    pager("queues", options, rows.length === PAGE && rows.at(-1).path),
  ];
  return [
    heading("Queues", "Queues and topics, and the subscriptions under each topic."),
    belowFilter("queues", options.path),
    live(signal, h("div.stack"), load, draw),
  ];
}
