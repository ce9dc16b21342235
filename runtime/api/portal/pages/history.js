// An instance's steps as a timeline, newest first.
import { h } from "../dom.js";
import { clip, clock } from "../format.js";
import { moreButton, valueLine } from "../value.js";
import { empty, errorBox, pathLinkFrom } from "../widgets.js";

const STEPS = 100;

const KINDS = { wake: "woke", timeout: "timed out", cancel: "cancelled", http: "tried" };
const TONES = { failed: "stalled", undone: "stalled", waiting: "waiting", returned: "running" };

function tryLine({ try: number, status, error, retry_in: pause }) {
  return h("p", `try ${number}: ${status ?? clip(error)}`, pause !== undefined && `, again in ${pause} s`);
}

function stepView(path, step, memory) {
  const error = step.failure ?? step.error;
  return h(
    "li",
    { "data-tone": TONES[step.outcome] ?? "none" },
    h(
      "div.step",
      h(
        "span",
        h("strong", KINDS[step.kind] ?? step.kind),
        step.name && [" ", h("code", clip(step.name))],
        step.sender && [" from ", pathLinkFrom(path, step.sender)],
      ),
      h(
        "span.muted",
        { title: new Date(step.time * 1000).toISOString() },
        `${step.outcome} · #${step.step} · ${clock(step.time)}`,
      ),
    ),
    step.kind === "http" ? tryLine(step.payload) : valueLine(step.payload, step.step, memory),
    error && errorBox(error, undefined, path),
  );
}

export function historyView(path, steps, memory) {
  if (steps.length === 0) return empty("No step has been kept.");
  const newestFirst = steps.toReversed();
  const batch = (from, to) => {
    memory.set("shown", to);
    return newestFirst.slice(from, to).map((step) => stepView(path, step, memory));
  };
  const shown = Math.max(memory.get("shown") ?? 0, STEPS);
  const list = h("ol.timeline", batch(0, shown));
  return [list, moreButton(list, { shown, total: steps.length, size: STEPS, noun: ["step"], batch })];
}
