import { h } from "../dom.js";
import { clip, moment } from "../format.js";
import { live } from "../live.js";
import { valueLine } from "../value.js";
import { badge, belowField, empty, field, filters, heading, pathLink, select, table } from "../widgets.js";

const LATEST = 200;

/** Newest first. */
export function logTable(entries, memory) {
  if (entries.length === 0) return empty("No such entries since the server started.");
  const columns = [
    ["Time", (entry) => moment(entry.time), "muted"],
    ["Level", (entry) => badge(entry.level)],
    ["Instance", (entry) => pathLink(entry.path), "medium"],
    [
      "Text",
      (entry) => [h("span.text", clip(entry.text, 1000)), valueLine(entry.fields, entry.sequence, memory)],
      "wide",
    ],
  ];
  return table(entries.toReversed(), columns, "stacked");
}

export function logsPage({ options: { path, level }, signal }) {
  const memory = new Map();
  return [
    heading("Logs", `The latest ${LATEST} entries, newest first.`),
    filters(
      "logs",
      "",
      belowField(path),
      field("From level", select("level", [["", "debug"], "info", "warn", "error"], level)),
      h("button", "Filter"),
    ),
    live(
      signal,
      h("section.card"),
      (ask) => ask("logs", { path, level, limit: LATEST }),
      (entries) => logTable(entries, memory),
    ),
  ];
}
