// Small parts that several pages share.
import { reaches, session } from "./api.js";
import { h } from "./dom.js";
import { clip, number } from "./format.js";
import { address, segmentOf } from "./route.js";
import { valueLine } from "./value.js";

export const LIVE = ["running", "suspended", "stalled", "ending"];
export const ENDED = ["completed", "failed", "cancelled", "terminated", "lost"];

export const badge = (tone, text = tone) => h("span.badge", { "data-tone": tone }, text);
export const empty = (...text) => h("p.empty", text);
export const button = (label, onclick, kind) =>
  h(kind ? `button.${kind}` : "button", { type: "button", onclick }, label);

/** It wraps between its segments, where it can. */
export function pathText(path) {
  return clip(path)
    .split(/(?<=.)(?=\/)/)
    .map((segment) => [segment, h("wbr")]);
}

export function pathLink(path, text = path) {
  if (!reaches(path)) return h("span.path", pathText(text));
  return h("a.path", { href: address("instance", path) }, pathText(text));
}

/** As `pathLink`, but short for what is at or below `top`. */
export function pathLinkFrom(top, path) {
  if (path === top) return "itself";
  return pathLink(path, path.startsWith(`${top}/`) ? path.slice(top.length + 1) : path);
}

/** Links to the ancestors of a path, on the given page. */
export function trail(path, page) {
  const tops = [...path.matchAll(/(?<=.)\//g)].map(({ index }) => path.slice(0, index));
  const link = (top) =>
    h(reaches(top) ? "a" : "span", { href: reaches(top) && address(page, top) }, clip(segmentOf(top)));
  return h("nav.trail", { "aria-label": "Ancestors" }, h("a", { href: address("tree") }, "Tree"), tops.map(link));
}

export function heading(title, subtitle, ...tools) {
  return h("div.heading", h("div", h("h1", title), subtitle && h("p.muted", subtitle)), h("div.tools", tools));
}

export function card(title, body, ...tools) {
  return h("section.card", h("header", h("h2", title), h("div.tools", tools)), body);
}

/** `at` is the instance that it is shown for, which need not be named as its source. */
export function errorBox(error, memory, at) {
  const { code, message, source, ...rest } = error;
  const origin =
    source !== undefined && source !== at && h("div.muted", "raised in ", pathLink(clip(source, Infinity)));
  const fields = Object.keys(rest).length > 0 && valueLine(rest, "error", memory);
  return h("div.error", h("strong", clip(code)), " ", h("span", clip(message, 2000)), origin, fields);
}

/** Each column is [title, cell of a row, class]. On a narrow screen a "stacked" table's rows are blocks. */
export function table(rows, columns, kind) {
  const head = columns.map(([title, , style]) => h("th", { class: style, scope: "col" }, title));
  const cells = (row) => columns.map(([, cell, style]) => h("td", { class: style }, [cell(row)]));
  const body = rows.map((row) => h("tr", cells(row)));
  return h("div.scroll", h("table", { class: kind }, h("thead", h("tr", head)), h("tbody", body)));
}

export function instanceTable(rows, top) {
  return table(rows, [
    ["Instance", (row) => pathLinkFrom(top, row.path), "wide"],
    ["Version", (row) => `v${row.version}`, "muted"],
    ["Status", (row) => badge(row.status)],
  ]);
}

/** A bar of shares. Each part is [tone, count]; even one in a million stays visible. */
export function shares(parts, whole = 0) {
  const sum = parts.reduce((total, [, count]) => total + count, 0);
  const piece = (tone, count) => {
    const element = h("span", { "data-tone": tone });
    element.style.flexGrow = count;
    return element;
  };
  const pieces = parts.filter(([, count]) => count > 0).map((part) => piece(...part));
  return h("span.shares", { "aria-hidden": "true" }, pieces, whole > sum && piece("rest", whole - sum));
}

/** Links to those in a subtree that are not simply running. */
export function troubles(path, byStatus) {
  const link = (status) =>
    h(
      "a.badge",
      { "data-tone": status, href: address("search", "", { path, status }) },
      `${number(byStatus[status])} ${status}`,
    );
  return ["stalled", "suspended"].filter((status) => byStatus[status]).map(link);
}

export const field = (label, control) => h("label.field", h("span", label), control);

/** Each choice is a value, or [value, label]. */
export function select(name, choices, chosen = "") {
  const option = ([value, label = value]) => h("option", { value, selected: String(value) === String(chosen) }, label);
  return h(
    "select",
    { name },
    choices.map((choice) => option([choice].flat())),
  );
}

export const textInput = (name, value, attributes) =>
  h("input", { name, value, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** A form whose fields become the options in the page's address. */
export function filters(page, subject, ...fields) {
  const form = h("form.filters", fields);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = address(page, subject, Object.fromEntries(new FormData(form)));
  });
  form.addEventListener("change", (event) => event.target.matches("select, [type=checkbox]") && form.requestSubmit());
  return form;
}

export const belowField = (path) => field("Below", textInput("path", path, { placeholder: session.path }));

/** For a page whose only filter is a subtree. */
export const belowFilter = (page, path) => filters(page, "", belowField(path), h("button", "Filter"));

/** For a list that is read by path: `last` is the end of a full page. */
export function pager(page, options, last) {
  const link = (label, after) => h("a.button", { href: address(page, "", { ...options, after }) }, label);
  return options.after || last
    ? h("footer.tools", options.after && link("First page"), last && link("Next page", last))
    : null;
}
