import { subtreeButton, upgradeButton } from "../actions.js";
import { may, seesAll } from "../api.js";
import { fill, h, whenChanged } from "../dom.js";
import { clip, moment, number } from "../format.js";
import { live } from "../live.js";
import { rollup } from "../rollup.js";
import { address, segmentOf } from "../route.js";
import { sourceView } from "../source.js";
import { valueView } from "../value.js";
import { badge, button, card, empty, errorBox, heading, instanceTable, LIVE, trail, troubles } from "../widgets.js";
import { faultCard } from "./faults.js";
import { historyView } from "./history.js";
import { logTable } from "./logs.js";
import { marksOf, whyView } from "./why.js";

const MOST_CHILDREN = 8;
const MOST_LOGS = 10;

const isDestination = (process) => process === "queue" || process === "topic";

function actions({ path, process, version, status, isBuiltIn }, current, hasHalted) {
  const isLive = LIVE.includes(status);
  const operation = isLive && may("message") ? "call" : "query";
  const message = h(
    "a.button",
    { href: address("send", "", { operation, path }) },
    operation === "call" ? "Call" : "Query",
  );
  const messages = isDestination(process) && h("a.button", { href: address("queues", path) }, "Messages");
  if (!isLive || !may("admin")) return [messages, message];
  // A token with a prefix cannot read the versions, so only the dry run can tell it.
  const isBehind = !isBuiltIn && (current === null || current !== version);
  return [
    isBehind && upgradeButton({ process, path, to: current }, current && status === "stalled" && "primary"),
    messages,
    message,
    hasHalted && subtreeButton("resume", path),
    status !== "suspended" && subtreeButton("suspend", path),
    subtreeButton("cancel", path),
    subtreeButton("terminate", path),
  ];
}

function title({ path, process, version, status, isBuiltIn }, current) {
  const href = current && address("versions", `/${process}`, current === version ? {} : { from: version, to: current });
  const behind = current && current !== version ? ` · v${current} is current` : "";
  const label = isBuiltIn ? "built in" : `${process} v${version}${behind}`;
  return [h("span.path", clip(segmentOf(path))), badge(status), h(href ? "a.chip" : "span.chip", { href }, label)];
}

function facts(record) {
  const fact = (label, value) => h("div", h("dt", label), h("dd", value));
  return [
    fact("Started", moment(record.started)),
    record.ended && fact("Ended", moment(record.ended)),
    ["Steps", "Mail", "Children", "Timers", "Faults"].map((label) => fact(label, number(record[label.toLowerCase()]))),
    fact("Kept", record.durable ? "on disk" : "in memory"),
  ];
}

function download(path, state) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(state)], { type: "application/json" }));
  h("a", { href, download: `${segmentOf(path)}.json` }).click();
  URL.revokeObjectURL(href);
}

/** The heading, why it waits, and its source. None of it needs the state, which may be large. */
function standing(path, signal) {
  const [head, why, source] = [h("div", heading(clip(segmentOf(path)))), h("div"), h("div")];
  const memory = new Map();
  const showHead = whenChanged((self, current, hasHalted) =>
    fill(head, heading(title(self, current), null, actions(self, current, hasHalted))),
  );
  const showWhy = whenChanged((answer, isLive) => fill(why, isLive && whyView(answer, memory)));
  const showSource = whenChanged((files, marks, isBuiltIn) => {
    const absence = isBuiltIn ? "It is built in." : "Source is shown only to a token for the whole server.";
    fill(source, files ? sourceView(files, marks) : empty(absence));
  });
  const sources = new Map();

  async function load(ask) {
    const answer = await ask("why", { path });
    const { process, version, status } = answer.chain[0];
    const isLive = LIVE.includes(status);
    const [versions, summary] = await Promise.all([
      seesAll() && ask("versions", { process }),
      isLive && ask("summary", { path }).catch(() => null), // It may just have ended.
    ]);
    const isBuiltIn = versions ? versions.length === 0 : isDestination(process);
    const hasSource = versions && !isBuiltIn;
    if (hasSource && !sources.has(version)) sources.set(version, await ask("source", { process, version }));
    const current = hasSource ? versions.find((one) => one.current).version : null;
    const hasHalted = ["stalled", "suspended"].some((one) => status === one || summary?.instances?.by_status[one]);
    return { answer, self: { path, process, version, status, isBuiltIn }, current, hasHalted, isLive };
  }

  const region = h("div.stack.standing");
  live(signal, region, load, ({ answer, self, current, hasHalted, isLive }) => {
    showHead(self, current, hasHalted);
    showWhy(answer, isLive);
    showSource(sources.get(self.version), marksOf(answer), self.isBuiltIn);
    if (!region.contains(why)) fill(region, why);
  });
  return { head, region, source };
}

/** Its counts, outcome, state and faults. */
function record(path, signal) {
  const [top, state, faults] = [h("div.stack"), h("div"), h("div")];
  const [ofState, ofOutcome, ofFaults] = [new Map(), new Map(), new Map()];
  let latest;
  async function load(ask) {
    const inspected = await ask("inspect", { path });
    const mayHaveFaults = inspected.faults || inspected.ended;
    return [inspected, mayHaveFaults ? await ask("faults", { path, limit: 1 }) : []];
  }
  live(signal, state, load, ([inspected, kept]) => {
    latest = inspected.state;
    const outcome = inspected.error
      ? errorBox(inspected.error, ofOutcome, path)
      : valueView(inspected.result, ofOutcome);
    fill(
      top,
      !LIVE.includes(inspected.status) && card(inspected.error ? "Error" : "Result", outcome),
      h("dl.card.facts", facts(inspected)),
    );
    fill(faults, kept[0]?.path === path && faultCard("Faults", kept, ofFaults));
    return valueView(inspected.state, ofState);
  });
  return {
    top,
    faults,
    state: card(
      "State",
      state,
      button("Download", () => download(path, latest ?? null), "small"),
    ),
  };
}

function subtree(path, signal) {
  const halted = h("span.chips");
  const load = (ask) =>
    Promise.all([
      ask("list", { path, depth: 1, limit: MOST_CHILDREN + 2 }),
      ask("summary", { path }).catch(() => null),
    ]);
  const body = live(signal, h("div"), load, ([rows, summary]) => {
    const children = rows.filter((row) => row.path !== path);
    fill(halted, summary?.instances.total > 1 && troubles(path, summary.instances.by_status));
    return [
      children.length ? instanceTable(children.slice(0, MOST_CHILDREN), path) : empty("No children."),
      children.length > MOST_CHILDREN && h("footer.muted", "The tree has the rest."),
      summary && rollup(summary),
    ];
  });
  return card("Subtree", body, halted, h("a", { href: address("tree", path) }, "Open in the tree"));
}

export function instancePage({ subject: path, signal }) {
  const { head, region, source } = standing(path, signal);
  const { top, state, faults } = record(path, signal);
  const [ofHistory, ofLogs] = [new Map(), new Map()];
  const history = live(
    signal,
    h("div.pane", { tabindex: 0, role: "group", "aria-label": "History" }),
    (ask) => ask("history", { path }),
    (steps) => historyView(path, steps, ofHistory),
  );
  const logs = live(
    signal,
    h("div"),
    (ask) => ask("logs", { path, limit: MOST_LOGS }),
    (entries) => logTable(entries, ofLogs),
  );
  return [
    trail(path, "instance"),
    head,
    region,
    h(
      "div.stack",
      top,
      h("div.columns.uneven", card("History", history), card("Source", source)),
      faults,
      h("div.columns.uneven", state, subtree(path, signal)),
      card("Logs", logs, h("a", { href: address("logs", "", { path }) }, "See all")),
    ),
  ];
}
