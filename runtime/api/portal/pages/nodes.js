import { drainButton } from "../actions.js";
import { may } from "../api.js";
import { h } from "../dom.js";
import { clip, counted, moment, number } from "../format.js";
import { live } from "../live.js";
import { badge, heading, shares, table } from "../widgets.js";

const PARTITIONS = 256;
const TONES = { up: "running", silent: "stalled", draining: "suspended", drained: "ending" };

function draw(nodes) {
  const unheld = nodes.reduce((left, node) => left - node.partitions, PARTITIONS);
  const hasTaker = (node) => nodes.some((other) => other !== node && other.status === "up");
  const name = (node) => [h("strong", clip(node.name)), node.self && [" ", h("span.chip", "this node")]];
  const columns = [
    ["Node", name, "wide"],
    ["Status", (node) => badge(TONES[node.status], node.status)],
    ["Joined", (node) => moment(node.joined), "muted optional"],
    ["Share", (node) => shares([["accent", node.partitions]], PARTITIONS), "wide optional"],
    ["Partitions", (node) => number(node.partitions), "figure"],
  ];
  if (may("admin") && nodes.length > 1)
    columns.push(["Action", (node) => node.status === "up" && hasTaker(node) && drainButton(node)]);
  return [
    unheld > 0 && h("p.error", h("strong", counted(unheld, "partition")), " changing hands; requests for them wait."),
    h("section.card", table(nodes, columns)),
  ];
}

export function nodesPage({ signal }) {
  return [
    heading("Nodes", `Each instance is in one of ${PARTITIONS} partitions, and each partition is on one node.`),
    live(signal, h("div.stack"), (ask) => ask("nodes"), draw),
  ];
}
