import { redeliverButton } from "../actions.js";
import { may } from "../api.js";
import { h } from "../dom.js";
import { clip, counted, moment, number } from "../format.js";
import { live } from "../live.js";
import { valueLine } from "../value.js";
import { belowFilter, card, empty, heading, pager, pathLink, table } from "../widgets.js";

const INSTANCES = 20;
const MOST_EACH = 10;

/** The latest faults of one instance, newest first. */
export function faultCard(title, faults, memory) {
  const { path } = faults[0];
  const columns = [
    ["Time", (fault) => moment(fault.time), "muted"],
    [
      "Message",
      (fault) => [
        h("strong", clip(fault.name)),
        fault.sender && [" from ", pathLink(fault.sender)],
        valueLine(fault.payload, `${path} ${fault.id}`, memory),
      ],
      "half",
    ],
    [
      "Error",
      ({ error }) => [h("strong.bad", clip(error.code)), " ", h("span.text", clip(error.message, 1000))],
      "half",
    ],
    ["", (fault) => may("admin") && redeliverButton(path, fault.id)],
  ];
  const older = faults.length - MOST_EACH;
  const body = [
    table(faults.slice(-MOST_EACH).toReversed(), columns, "stacked"),
    older > 0 && h("footer.muted", `and ${number(older)} older`),
  ];
  return card(
    title,
    body,
    h("span.muted", counted(faults.length, "fault")),
    may("admin") && faults.length > 1 && redeliverButton(path),
  );
}

export function faultsPage({ options, signal }) {
  const memory = new Map();
  const load = (ask) => ask("faults", { path: options.path, after: options.after, limit: INSTANCES });
  function draw(faults) {
    const groups = [...Map.groupBy(faults, (fault) => fault.path)];
    return [
      groups.map(([path, own]) => faultCard(pathLink(path), own, memory)),
      groups.length === 0 && h("section.card", empty("No faults.")),
      pager("faults", options, groups.length === INSTANCES && groups.at(-1)[0]),
    ];
  }
  return [
    heading("Faults", "One-way messages whose handlers raised. Each is kept, and can be delivered again."),
    belowFilter("faults", options.path),
    live(signal, h("div.stack"), load, draw),
  ];
}
