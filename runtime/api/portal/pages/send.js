// A form for start, call, send and query.
import { attempt } from "../actions.js";
import { ask, may } from "../api.js";
import { fill, h } from "../dom.js";
import { latency } from "../format.js";
import { address } from "../route.js";
import { valueView } from "../value.js";
import { card, empty, field, heading, pathLink, textInput } from "../widgets.js";

const OPERATIONS = {
  start: { label: "Start", role: "message", help: "Starts a new root: at a path, or with a fresh id." },
  call: { label: "Call", role: "message", help: "Sends a request, and waits up to 30 seconds for the reply." },
  send: { label: "Send", role: "message", help: "Sends a one-way message." },
  query: { label: "Query", role: "read", help: "Reads from an instance, and changes nothing." },
};

function answerView(operation, answer) {
  if (operation === "start") return h("p.padded", "Started ", pathLink(answer));
  return operation === "send" ? h("p.padded", "Sent, and stored.") : valueView(answer);
}

export function sendPage({ options, signal }) {
  const allowed = Object.keys(OPERATIONS).filter((name) => may(OPERATIONS[name].role));
  const operation = allowed.includes(options.operation) ? options.operation : allowed[0];
  const { label, help } = OPERATIONS[operation];
  const starts = operation === "start";
  const path = textInput("path", options.path, {
    required: true,
    placeholder: starts ? "/order:42, or order" : "/order:42",
  });
  const name = textInput("name", options.name, { required: true });
  const payload = h("textarea", { name: "payload", rows: 7, spellcheck: "false", placeholder: "Empty for nil" });
  const submit = h("button.primary", label);
  const took = h("span.muted");
  const answer = h("div", { role: "status" }, empty("Nothing has been sent yet."));

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true"; // A disabled button would lose the keyboard.
    fill(answer, empty("Waiting…"));
    const [began, target] = [performance.now(), path.value.trim()];
    const given = starts
      ? { what: target }
      : { path: target, name: name.value, timeout: operation === "call" && "30s" };
    const failure = await attempt(async () => {
      fill(answer, answerView(operation, await ask(operation, given, { body: payload.value.trim(), signal })));
    });
    if (failure) fill(answer, failure);
    took.textContent = latency((performance.now() - began) / 1000);
    submit.ariaDisabled = null;
  }

  const tab = (one) => {
    const href = () => address("send", "", { operation: one, path: path.value, name: name.value });
    const link = h("a", { href: href(), "aria-current": one === operation && "page" }, OPERATIONS[one].label);
    link.addEventListener("click", () => link.setAttribute("href", href()));
    return link;
  };
  const form = h(
    "form.fields",
    { onsubmit },
    h("p.muted", help),
    field(starts ? "Path or process" : "Path", path),
    !starts && field("Name", name),
    field(starts ? "Input, as JSON" : "Payload, as JSON", payload),
    h("div.tools", submit),
  );
  return [
    heading(may("message") ? "Start or call" : "Query"),
    h(
      "div.columns",
      h("section.card", h("nav.tabs", { "aria-label": "Operations" }, allowed.map(tab)), form),
      card("Answer", answer, took),
    ),
  ];
}
