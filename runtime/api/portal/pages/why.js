// The answer of `why`: a chain of waits, and the cause at its end.
import { h } from "../dom.js";
import { clip, moment, number } from "../format.js";
import { placeIn } from "../source.js";
import { errorBox, pathLink, pathLinkFrom } from "../widgets.js";

const MOST_NAMED = 3;
const MOST_LINKS = 12;
const MOST_OTHERS = 5;

const TONES = { stalled: "stalled", cycle: "stalled", missing: "stalled", suspended: "suspended" };
const PHRASES = {
  sleep: "sleeps",
  condition: "waits for a condition",
  turn: "waits for the turn",
  ending: "waits for the instance to end",
};

function outsideWait(wait) {
  const isHttp = wait.kind === "http";
  return [
    isHttp ? "the call " : "the database ",
    h("strong", clip(wait.name)),
    isHttp && wait.try && [`, try ${wait.try}`, wait.until && [" ", moment(wait.until)]],
    isHttp && wait.trouble && `, after: ${clip(wait.trouble)}`,
  ];
}

function awaited(from, wait) {
  if (typeof wait === "string") return pathLinkFrom(from, wait);
  if (!wait.path) return outsideWait(wait);
  const relation = { call: " to ", conversation: " with " }[wait.kind] ?? " of ";
  return [
    `the ${wait.kind}`,
    wait.name && [" ", h("strong", clip(wait.name))],
    relation,
    pathLinkFrom(from, wait.path),
  ];
}

function allAwaited(from, before, waits, between = " and ") {
  const named = waits.slice(0, MOST_NAMED).map((wait, index) => [index ? between : before, awaited(from, wait)]);
  return [named, waits.length > MOST_NAMED && `${between}others`];
}

function taskLine(from, task) {
  return h(
    "p",
    [task.undoing && "an undo of ", h("strong", task.kind, task.name && ` ${clip(task.name)}`)],
    task.where && [" at ", h("code", clip(task.where))],
    PHRASES[task.waits] && ` ${PHRASES[task.waits]}`,
    allAwaited(from, " waits for ", task.on, task.waits === "any" ? " or " : undefined),
    task.until && [task.waits === "sleep" ? ", and wakes " : ", with a timeout ", moment(task.until)],
  );
}

function linkView(link, memory) {
  return h(
    "li",
    h("p.who", pathLink(link.path), link.mail > 0 && h("span.muted", ` · ${number(link.mail)} in its mail`)),
    link.error ? errorBox(link.error, memory, link.path) : link.kind && taskLine(link.path, link),
    link.children?.length > 0 && h("p", allAwaited(link.path, "is ending, and waits for ", link.children)),
    link.held_by?.length > 0 && h("p", allAwaited(link.path, "is slowed by the full mailbox of ", link.held_by)),
    !link.kind && link.next_timer && h("p", "its next timer is due ", moment(link.next_timer)),
  );
}

export function whyView({ path, cause, chain, others }, memory) {
  const phrase = cause.message.slice(cause.path.length);
  const skipped = chain.length - MOST_LINKS;
  const links = chain.filter((_, index) => index === 0 || index > skipped).map((link) => linkView(link, memory));
  if (skipped > 0) links.splice(1, 0, h("li.muted", `${number(skipped)} more links`));
  return h(
    "section.card.why",
    { "data-tone": TONES[cause.kind] ?? "accent" },
    h("h2", cause.path === path ? "This instance" : ["Waits on ", pathLink(cause.path), ", which"], phrase),
    h("ol", links),
    others.length > 0 &&
      h(
        "div.others",
        h("h3", "Meanwhile"),
        others.slice(0, MOST_OTHERS).map((task) => taskLine(path, task)),
      ),
  );
}

/** The lines of the instance's own source at which it waits, or has stalled or failed. */
export function marksOf({ path, chain, others }) {
  const own = chain.filter((link) => link.path === path);
  const raised = placeIn(own[0].error?.message);
  const waits = [...own, ...others].map((task) => placeIn(task.where)).filter(Boolean);
  return [
    raised && { ...raised, tone: "stalled", label: `${own[0].status} here` },
    ...waits.map((place) => ({ ...place, tone: "waiting", label: "waits here" })),
  ].filter(Boolean);
}
