// What changes something: each asks first, in a dialog that says how much it will touch.
import { ask, Failure } from "./api.js";
import { fill, h } from "./dom.js";
import { clip, counted, number } from "./format.js";
import { refresh } from "./live.js";
import { button, errorBox, pathLink, pathText } from "./widgets.js";

const TOAST_MS = 5000;
const UPGRADE_PAGE = 5000;
const MOST_LISTED = 20;

function toast(...content) {
  const element = h("div.toast", content);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/** Runs `work`, and gives the box for its error, if the server has answered with one. */
export async function attempt(work) {
  try {
    await work();
    return null;
  } catch (error) {
    if (error.name === "AbortError") return null;
    if (!(error instanceof Failure)) throw error;
    return errorBox(error.detail);
  }
}

/**
 * `prepare(dialog)` fills the body, and gives the label of the button, or nothing if there is nothing to do.
 * `perform(dialog)` gives a text for a toast, or nothing to leave the dialog open.
 */
async function confirmThen(title, kind, prepare, perform) {
  const closing = new AbortController();
  const body = h("div.body", h("p.muted", "Counting…"));
  const close = button("Close", () => element.close());
  const tools = h("footer.tools", close);
  const element = h("dialog", { "aria-labelledby": "question" }, h("h2", { id: "question" }, title), body, tools);
  const dialog = { signal: closing.signal, show: (...content) => fill(body, content) };
  const run = async (work) => {
    const failure = await attempt(work);
    if (failure) dialog.show(failure);
  };
  element.addEventListener("close", () => {
    closing.abort();
    element.remove();
  });
  addEventListener("hashchange", () => element.close(), { signal: closing.signal });
  document.body.append(element);
  element.showModal();
  close.focus();

  async function proceed(event) {
    event.target.remove();
    close.focus();
    await run(async () => {
      const done = await perform(dialog);
      if (!done) return;
      element.close();
      toast(done);
    });
    refresh();
  }
  await run(async () => {
    const label = await prepare(dialog);
    if (label) tools.append(button(label, proceed, kind));
  });
}

const ON_SUBTREE = {
  suspend: ["Suspend", "primary", "Suspended", "Each keeps its mail and due timers until it is resumed."],
  resume: ["Resume", "primary", "Resumed", "Those that are suspended go on, and stalled steps are tried again."],
  cancel: ["Cancel", "danger", "Cancelled", "Each ends in good order, and runs its undos. This cannot be taken back."],
  terminate: ["Terminate", "danger", "Terminated", "Each ends at once, and runs no undos. This cannot be taken back."],
};

export function subtreeButton(operation, path) {
  const [verb, kind, done, meaning] = ON_SUBTREE[operation];
  async function prepare({ show, signal }) {
    const { instances } = await ask("summary", { path }, { signal });
    const size = counted(instances.total, "instance");
    const parts = Object.entries(instances.by_process).slice(0, MOST_LISTED);
    show(
      h("p", "This acts on the whole subtree: ", h("strong", size), "."),
      h(
        "p.chips",
        parts.map(([name, count]) => h("span.chip", `${number(count)} ${name}`)),
      ),
      h("p.muted", meaning),
    );
    return `${verb} ${size}`;
  }
  const perform = () => ask(operation, { path }).then(() => `${done} ${clip(path)}`);
  return button(
    verb,
    () => confirmThen([verb, " ", h("span.path", pathText(path))], kind, prepare, perform),
    kind === "danger" && "caution",
  );
}

function upgradeReport({ moved, stayed, reasons }, isDryRun, isOver) {
  const figure = (label, count) => h("div", h("dt", label), h("dd", number(count)));
  const unlisted = stayed - reasons.length;
  const verdict = moved + stayed ? "This was a dry run: nothing has changed yet." : "All are on this version already.";
  return [
    h("dl.facts", figure(isDryRun ? "Would move" : "Moved", moved), figure(isDryRun ? "Would stay" : "Stayed", stayed)),
    reasons.map(({ path, reason }) => h("p.reason", pathLink(path), h("span", clip(reason, 600)))),
    unlisted > 0 && h("p.muted", `and ${number(unlisted)} more`),
    !isOver && h("p.muted", "Working… Closing this stops it."),
    isOver && isDryRun && h("p.muted", verdict),
  ];
}

async function upgradeInPages(options, { show, signal }) {
  const tally = { moved: 0, stayed: 0, reasons: [] };
  let after;
  do {
    show(upgradeReport(tally, options.dry_run, false));
    const page = await ask("upgrade", { ...options, page: UPGRADE_PAGE, after }, { signal });
    tally.moved += page.moved.length;
    tally.stayed += page.stayed.length;
    tally.reasons.push(...page.stayed.slice(0, MOST_LISTED - tally.reasons.length));
    after = page.next;
  } while (after);
  show(upgradeReport(tally, options.dry_run, true));
  return tally;
}

/** `options` are those of `upgrade`. With `to`, a deploy after the dry run cannot change the target. */
export function upgradeButton(options, kind) {
  const target = options.to ? `v${options.to}` : "the current version";
  const title = ["Upgrade ", h("span.path", pathText(options.path ?? options.process)), ` to ${target}`];
  async function prepare(dialog) {
    const { moved } = await upgradeInPages({ ...options, dry_run: true }, dialog);
    return moved && `Upgrade ${counted(moved, "instance")}`;
  }
  async function perform(dialog) {
    const { moved, stayed } = await upgradeInPages(options, dialog);
    return !stayed && `Moved ${counted(moved, "instance")} to ${target}`;
  }
  return button(
    options.to ? `Upgrade to ${target}` : "Upgrade",
    () => confirmThen(title, "primary", prepare, perform),
    kind,
  );
}

export function rollbackButton(process, version) {
  function prepare({ show }) {
    show(
      h("p", `New instances of ${process} will take v${version}. Live ones keep theirs, unless it upgrades by itself.`),
    );
    return `Make v${version} current`;
  }
  const perform = () => ask("rollback", { process, version }).then(() => `v${version} of ${process} is current`);
  const element = button("Make current", () =>
    confirmThen(`Change the current version of ${process}`, "primary", prepare, perform),
  );
  element.dataset.key = version;
  return element;
}

/** All the faults of the instance, or only the one with this `id`. */
export function redeliverButton(path, id) {
  async function redeliver() {
    element.disabled = true;
    const failure = await attempt(async () =>
      toast(`Delivered ${counted(await ask("redeliver", { path, id }), "message")} again`),
    );
    if (failure) toast(failure);
    element.disabled = false;
    refresh();
  }
  const element = button(id ? "Redeliver" : "Redeliver all", redeliver);
  element.dataset.key = `${path} ${id}`;
  return element;
}

export function deadLettersButton(path) {
  async function prepare({ show, signal }) {
    const { state } = await ask("inspect", { path }, { signal });
    show(h("p", "Each goes back to the queue that it came from, and its attempts start anew."));
    return `Redeliver ${counted(state.depth, "message")}`;
  }
  const perform = async () => `Delivered ${counted(await ask("redeliver", { path }), "message")} again`;
  return button("Redeliver all", () => confirmThen("Redeliver the dead letters", "primary", prepare, perform));
}

export function drainButton({ name, partitions }) {
  function prepare({ show }) {
    show(
      h("p", "It hands its instances to the others, and takes none until it is restarted. It still serves clients."),
      h("p.muted", "Instances and queues that it has in memory only are lost."),
    );
    return `Hand over ${counted(partitions, "partition")}`;
  }
  async function perform({ show }) {
    show(h("p.muted", "Handing over… This goes on if you close the dialog."));
    await ask("drain", { node: name });
    return `Drained ${clip(name)}`;
  }
  const element = button("Drain", () => confirmThen(`Drain ${clip(name)}`, "danger", prepare, perform), "caution");
  element.dataset.key = name;
  return element;
}
