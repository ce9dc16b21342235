import { h } from "../dom.js";
import { live } from "../live.js";
import {
  belowField,
  ENDED,
  empty,
  field,
  filters,
  heading,
  instanceTable,
  LIVE,
  pager,
  select,
  textInput,
} from "../widgets.js";

const PAGE = 100;

export function searchPage({ options, signal }) {
  const { contains, path, process, version, status, after } = options;
  const load = (ask) =>
    ask("list", { contains: contains?.trim(), path, process, version, status, after, limit: PAGE + 1 });
  const results = live(signal, h("section.card", empty("Searching…")), load, (rows) => [
    rows.length ? instanceTable(rows.slice(0, PAGE)) : empty("No instance matches."),
    pager("search", options, rows[PAGE] && rows[PAGE - 1].path),
  ]);
  return [
    heading("Search", [
      "Live instances, and the records of ended ones. Press ",
      h("kbd", "/"),
      " on any page to come here.",
    ]),
    filters(
      "search",
      "",
      field("Path or id contains", textInput("contains", contains, { type: "search", autofocus: true })),
      belowField(path),
      field("Process", textInput("process", process, { placeholder: "any" })),
      field("Version", textInput("version", version, { placeholder: "any", type: "number", min: 1 })),
      field("Status", select("status", [["", "any"], "live", ...LIVE, "ended", ...ENDED], status)),
      h("button.primary", "Search"),
    ),
    results,
  ];
}
