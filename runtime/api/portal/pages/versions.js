import { rollbackButton, upgradeButton } from "../actions.js";
import { may } from "../api.js";
import { diffView } from "../diff.js";
import { fill, h, whenChanged } from "../dom.js";
import { clip, moment, number } from "../format.js";
import { live } from "../live.js";
import { address } from "../route.js";
import { sourceView } from "../source.js";
import { badge, card, empty, field, filters, heading, select, shares, table } from "../widgets.js";

const MOST_UNUSED = 10; // Older versions that nothing is on are only in the lists to compare.

const liveOn = (versions) => versions.reduce((sum, version) => sum + version.live, 0);
const currentOf = (versions) => versions.find((version) => version.current);

function allProcesses(all) {
  if (all.length === 0) return empty("Nothing is deployed yet. Run ", h("code", "stemma deploy PATH"), ".");
  const rows = [...Map.groupBy(all, (version) => version.process).values()].map((versions) => {
    const current = currentOf(versions);
    return { ...current, behind: liveOn(versions) - current.live };
  });
  return table(rows, [
    ["Process", (row) => h("a.path", { href: address("versions", `/${row.process}`) }, row.process)],
    ["Current", (row) => `v${row.version}`],
    ["File", (row) => clip(row.file), "muted optional"],
    ["Deployed", (row) => moment(row.deployed), "muted optional"],
    [
      "Share on the current version",
      (row) =>
        shares([
          ["accent", row.live],
          ["suspended", row.behind],
        ]),
      "wide optional",
    ],
    ["On it", (row) => number(row.live), "figure"],
    ["On others", (row) => (row.behind ? badge("suspended", number(row.behind)) : h("span.muted", "0")), "figure"],
  ]);
}

function versionTable(process, versions) {
  const rows = versions.toReversed().filter((row, index) => index < MOST_UNUSED || row.live || row.current);
  const total = liveOn(versions);
  const name = ({ version }) => h("a", { href: address("versions", `/${process}`, { to: version }) }, `v${version}`);
  const instances = ({ version, live }) =>
    h("a", { href: address("search", "", { process, version, status: "live" }) }, number(live));
  return table(rows, [
    [
      "Version",
      (row) =>
        h("span.chips", name(row), row.current && badge("accent", "current"), row.auto && h("span.chip", "auto")),
    ],
    ["Deployed", (row) => moment(row.deployed), "muted optional"],
    ["Share", (row) => shares([[row.current ? "accent" : "suspended", row.live]], total), "wide optional"],
    ["Live", instances, "figure"],
    ["", (row) => may("admin") && !row.current && rollbackButton(process, row.version), "figure"],
  ]);
}

function comparison(process, numbers, from, to, signal) {
  const choices = numbers.toReversed().map((version) => [version, `v${version}`]);
  const form = filters(
    "versions",
    `/${process}`,
    field("From", select("from", [["none", "nothing"], ...choices], from)),
    field("To", select("to", choices, to)),
  );
  const read = (ask, version) => version !== "none" && ask("source", { process, version });
  const load = (ask) => Promise.all([read(ask, from), read(ask, to)]);
  const body = live(signal, h("div"), load, ([before, after]) =>
    before ? diffView(before, after) : sourceView(after),
  );
  return card(from === "none" ? "Source" : "Changes", body, form);
}

function processPage(process, options, signal) {
  const [tools, changes] = [h("div.tools"), h("div")];
  let comparing;
  const compare = whenChanged((numbers, current) => {
    const to = options.to ?? current;
    comparing?.abort();
    comparing = new AbortController();
    fill(
      changes,
      comparison(process, numbers, options.from ?? (to - 1 || "none"), to, AbortSignal.any([signal, comparing.signal])),
    );
  });
  const list = live(
    signal,
    h("section.card"),
    (ask) => ask("versions", { process }),
    (versions) => {
      const current = currentOf(versions);
      compare(
        versions.map(({ version }) => version),
        current.version,
      );
      fill(
        tools,
        may("admin") && liveOn(versions) > current.live && upgradeButton({ process, to: current.version }, "primary"),
      );
      return versionTable(process, versions);
    },
  );
  return [
    h("nav.trail", h("a", { href: address("versions") }, "Versions")),
    heading(clip(process), null, tools),
    list,
    changes,
  ];
}

export function versionsPage({ subject, options, signal }) {
  if (subject) return processPage(subject.slice(1), options, signal);
  return [
    heading("Versions", "New instances take the current version. Live ones keep theirs until they are upgraded."),
    live(signal, h("section.card"), (ask) => ask("versions"), allProcesses),
  ];
}
