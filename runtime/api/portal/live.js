// Keeps parts of a page up to date.
import { askText, Failure, parse } from "./api.js";
import { fill } from "./dom.js";
import { errorBox } from "./widgets.js";

const PAUSE_MS = 2000;
const REST_FACTOR = 20; // What is slow to get or to draw is asked for that much more rarely.

const nudges = new EventTarget();

/** Brings everything up to date now. */
export const refresh = () => nudges.dispatchEvent(new Event("nudge"));
document.addEventListener("visibilitychange", refresh);

/**
 * Until `signal` aborts, calls `load(ask)`, and `draw` with what it gave if any answer has changed.
 * `region` shows an error instead, if there is one, and else what `draw` returns, if anything.
 */
export function live(signal, region, load, draw) {
  let shown, timer, busy, again;

  async function update() {
    const asked = [];
    const ask = (operation, options) => {
      asked.push(askText(operation, options, { signal }));
      return asked.at(-1).then(parse);
    };
    const loaded = await load(ask);
    const answers = (await Promise.allSettled(asked)).map((answer) => answer.value).join("\n");
    if (answers === shown || signal.aborted) return;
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
    timer = setTimeout(round, again ? 0 : Math.max(PAUSE_MS, REST_FACTOR * (performance.now() - began)));
  }

  nudges.addEventListener("nudge", round, { signal });
  round();
  return region;
}
