// Keeps parts of a page up to date.
import { askText, Failure, parse } from "./api.js";
import { fill } from "./dom.js";
import { errorBox } from "./widgets.js";

const PAUSE_MS = 2000;
const REST_FACTOR = 20; // What is slow to get or to draw is asked for that much more rarely.
const LONGEST_PAUSE_MS = 60000;
const CLICK_MS = 400;

let pressedAt = -Infinity;
addEventListener("pointerdown", () => {
  pressedAt = performance.now();
});

/** A click is lost if its target is replaced between the press and the release. */
function afterAnyClick() {
  return new Promise((resolve) => setTimeout(resolve, pressedAt + CLICK_MS - performance.now()));
}

const isBeingCopied = (region) => !getSelection().isCollapsed && region.contains(getSelection().anchorNode);

const nudges = new EventTarget();

/** Brings everything up to date now. */
export const refresh = () => nudges.dispatchEvent(new Event("nudge"));
document.addEventListener("visibilitychange", refresh);

/**
 * Until `signal` aborts, calls `load(ask)`, and `draw` with what it gave if any answer has changed.
 * `ask.derive(value)` counts a value that was worked out, such as a rate, among the answers.
 * `region` shows an error instead, if there is one, and else what `draw` returns, if anything.
 */
export function live(signal, region, load, draw) {
  let shown, timer, busy, again;
  let tookBefore = 0;
  let parsed = new Map(); // The last round's answers by their text, so that a large one is parsed once.

  async function update() {
    const asked = [];
    const before = parsed;
    parsed = new Map();
    const ask = (operation, options) => {
      asked.push(askText(operation, options, { signal }));
      return asked.at(-1).then((text) => {
        parsed.set(text, before.has(text) ? before.get(text) : parse(text));
        return parsed.get(text);
      });
    };
    ask.derive = (value) => asked.push(JSON.stringify(value));
    const loaded = await load(ask);
    const answers = (await Promise.allSettled(asked)).map((answer) => answer.value).join("\n");
    if (shown !== undefined) await afterAnyClick();
    if (answers === shown || signal.aborted || (shown && isBeingCopied(region))) return;
    shown = answers;
    const drawn = draw(loaded);
    if (drawn !== undefined) fill(region, drawn);
  }

  async function round() {
    clearTimeout(timer);
    again = busy;
    if (busy || signal.aborted || (document.hidden && shown !== undefined)) return;
    busy = true;
    const began = performance.now();
    try {
      await update();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Failure)) throw error;
      // While the server is away a banner says so, and the last picture is worth more than none.
      if (error.status !== 0) {
        shown = undefined;
        fill(region, errorBox(error.detail));
      }
    }
    busy = false;
    const took = performance.now() - began;
    // One slow round may be a hiccup; two are the size of what is asked for.
    const rest = Math.min(REST_FACTOR * Math.min(took, tookBefore), LONGEST_PAUSE_MS);
    tookBefore = took;
    timer = setTimeout(round, again ? 0 : Math.max(PAUSE_MS, rest));
  }

  nudges.addEventListener("nudge", round, { signal });
  round();
  return region;
}
